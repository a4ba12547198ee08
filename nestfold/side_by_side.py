"""Several commands at once, which print as if they had run one after another."""

import subprocess
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from tempfile import TemporaryFile


def run_side_by_side(commands: Sequence[Sequence[str]]) -> int:
    """The first has the terminal, and the others' words follow. Returns the first exit status that is not 0."""
    with ExitStack() as stack:
        started: list[subprocess.Popen[bytes]] = []
        held = []
        for arguments in commands:
            said, warned = (stack.enter_context(TemporaryFile("w+")) if started else None for _ in range(2))
            command = [sys.executable, "-P", "-m", "nestfold", *arguments]
            # Out of Ctrl-C's reach, since a second request to stop would cut its cleaning up short.
            process = subprocess.Popen(command, stdout=said, stderr=warned, start_new_session=True)
            started.append(stack.enter_context(process))
            stack.callback(process.terminate)
            held.append(((warned, sys.stderr), (said, sys.stdout)))
        for process, files in zip(started, held, strict=True):
            process.wait()
            for file, stream in files:
                if file:
                    file.seek(0)
                    print(file.read(), end="", file=stream, flush=True)
    return next((max(1, process.returncode) for process in started if process.returncode), 0)
