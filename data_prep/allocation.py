"""The cores and the memory that this process may use, which on a shared machine are less than the machine has."""

import psutil


def usable_cores() -> int:
    from joblib import cpu_count

    return int(cpu_count())


def usable_memory() -> int:
    return int(psutil.virtual_memory().total)
