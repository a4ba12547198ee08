"""Synthetic cohorts for the demo and the tests. They show no real patient, and their scores say nothing of one."""

from data_prep.phantoms.endoscopy import write_endoscopy_cohort
from data_prep.phantoms.sinus import write_sinus_cohort

__all__ = ["write_endoscopy_cohort", "write_sinus_cohort"]
