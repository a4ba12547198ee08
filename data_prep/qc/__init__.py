"""The page on which a person checks the samples, and the one way in which samples are drawn."""
