"""Looking at a cohort, without its labels, to propose the settings that prepare it."""
