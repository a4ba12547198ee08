"""Reading scans and images, one module for each family of formats."""
