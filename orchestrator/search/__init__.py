"""Which fits a study needs: folds, candidates, successive halving, the schedule and fit keys."""
