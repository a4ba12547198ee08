"""The error for work that could not be finished."""


class StudyFailed(Exception):
    """Fits are missing, and the message says why. Finished fits are kept, and the same command goes on from them."""
