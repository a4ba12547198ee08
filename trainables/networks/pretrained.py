"""Finds the weights that a recipe asks for. A timm model's take timm, so a driver without it asks a child process."""

import functools
import json
import subprocess
import sys
from pathlib import Path

from trainables.contract.references import WeightsFile, WeightsSource
from trainables.contract.request import RecipeError


def find(source: WeightsSource) -> WeightsFile | None:
    """The local file, the downloaded one, or None for a random start."""
    if source.local is None:
        return _find_once(source, ())
    if not source.local.is_file():
        raise RecipeError(f"weights: there is no file {source.local}")
    status = source.local.stat()
    return _find_once(source, (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


@functools.cache
def _find_once(source: WeightsSource, _file_status: tuple[int, ...]) -> WeightsFile | None:
    path = source.local
    if source.timm_model is not None:
        look_up = _find_here if "timm" in sys.modules else _find_in_child
        path = look_up(source.timm_model, source.local, source.download)
    return None if path is None else WeightsFile.read(path)


def _find_here(model: str, local: Path | None, download: bool) -> Path | None:
    from trainables.networks import timm_encoder

    timm_encoder.check_name(model)
    if local is not None:
        timm_encoder.TimmEncoder(model, local)  # weights of another model fail here, not in every fit
    return timm_encoder.download(model) if download else local


def _find_in_child(model: str, local: Path | None, download: bool) -> Path | None:
    question = json.dumps([model, local and str(local), download])
    # -P keeps the user's folder off the import path.
    child = subprocess.run([sys.executable, "-P", "-m", __name__, question], capture_output=True, text=True)
    if child.returncode != 0:
        raise RecipeError(f"could not look up the model {model}:\n{child.stderr[-2000:]}")
    answer = json.loads(child.stdout.splitlines()[-1])
    if "error" in answer:
        raise RecipeError(answer["error"])
    return Path(answer["file"]) if answer["file"] else None


def _answer(question: str) -> dict[str, str | None]:
    model, local, download = json.loads(question)
    try:
        file = _find_here(model, local and Path(local), download)
    except RecipeError as error:
        return {"error": str(error)}
    return {"file": str(file) if file else None}


if __name__ == "__main__":
    print(json.dumps(_answer(sys.argv[1])))
