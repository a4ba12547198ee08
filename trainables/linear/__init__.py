"""A linear head on frozen features, on columns or on both: its fit, and predicting with it."""
