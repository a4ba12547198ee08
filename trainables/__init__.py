"""Recipes and the one training loop. Needs torch and timm alone."""
