"""Predictions, embeddings and Grad-CAM maps from a trained network."""
