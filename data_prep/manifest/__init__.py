"""From a user's table to a list of samples. No pixel is read."""
