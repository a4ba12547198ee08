"""The built-in recipes, and finding any recipe by name."""
