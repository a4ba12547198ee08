"""What a recipe is, built in or a user's, and what goes into a fit and comes out."""
