"""The error for a user's mistake."""


class InputError(Exception):
    """A mistake in the input. Its message names the file, the row or key, the value found and the mend."""
