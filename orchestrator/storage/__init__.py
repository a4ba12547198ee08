"""What is kept on disk: run folders, fit records and saved models."""
