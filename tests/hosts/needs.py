"""What the host tests need from the machine."""

import os
import shutil
import subprocess

import pytest


def need(programs, trial):
    """Skip unless `programs` are installed and the command `trial` succeeds. In CI, fail instead."""
    give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
    if missing := [program for program in programs if not shutil.which(program)]:
        give_up(f"needs {', '.join(missing)}: .ci/run lists the packages")
    if (tried := subprocess.run(trial, capture_output=True, text=True)).returncode:
        give_up(f"needs Linux namespaces: {tried.stderr}")
