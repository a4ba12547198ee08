"""Where predictions come from: a run folder, a user's file, or a saved model on new data."""
