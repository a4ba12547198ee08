"""Study files, fold plans, the search, Ray Tune and the run folder."""
