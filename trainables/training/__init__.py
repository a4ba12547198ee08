"""One fit and the one training loop, and the short fits that time a study and check a recipe."""
