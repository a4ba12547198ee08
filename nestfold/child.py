"""Training from Python happens in a child process, so the caller's own Ray, torch and environment stay untouched."""

import json
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from data_prep.errors import InputError
from nestfold.display import Display
from nestfold.exits import exit_status
from orchestrator.errors import StudyFailed
from orchestrator.study.reading import build_study


def call_in_child(command: str, **arguments: Any) -> str:
    if (workers := arguments["workers"]) is not None and workers < 1:
        raise InputError(f"workers must be at least 1, found {workers}.")
    with tempfile.TemporaryDirectory() as scratch:
        exchange = Path(scratch) / "exchange"
        exchange.write_text(json.dumps([command, arguments]), encoding="utf-8")
        # Piped, so that a notebook shows the progress too.
        with subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, exchange], stderr=subprocess.PIPE, text=True, errors="replace"
        ) as child:
            try:
                sys.stderr.writelines(child.stderr or ())
            except KeyboardInterrupt:
                child.send_signal(signal.SIGTERM)
                child.communicate()
                raise
        answer = exchange.read_text(encoding="utf-8") if exchange.exists() else ""
    if child.returncode == 130:
        raise KeyboardInterrupt
    if child.returncode:
        failure = InputError if child.returncode == 2 else StudyFailed
        raise failure(answer or f"nestfold's own process ended with status {child.returncode}; see its output.")
    return answer


def _serve(exchange: Path) -> None:
    command, arguments = json.loads(exchange.read_text(encoding="utf-8"))
    exchange.unlink()
    arguments |= {name: Path(arguments[name]) for name in ("run", "out") if name in arguments}
    with Display() as display:
        if command == "finalize":
            from orchestrator.commands.finalize import finalize

            finalize(observer=display, **arguments)
        elif command == "run":
            from orchestrator.commands.run import run_study

            run_study(build_study(arguments.pop("study")), observer=display, **arguments)
        else:
            from orchestrator.commands.check import check_study

            lines = check_study(build_study(arguments.pop("study")), display, **arguments)
            exchange.write_text("\n".join(lines), encoding="utf-8")


if __name__ == "__main__":
    file = Path(sys.argv[1])
    sys.exit(exit_status(lambda: _serve(file), lambda message: file.write_text(message, encoding="utf-8")))
