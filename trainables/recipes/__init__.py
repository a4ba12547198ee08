"""The built-in recipes, and loading any recipe. A new built-in one is listed in `catalogue`."""
