"""Looking for copies and confounds, which would make scores look better than they are."""
