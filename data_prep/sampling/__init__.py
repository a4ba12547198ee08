"""From one file to its samples. Nothing here sees another file of the cohort, or a label."""
