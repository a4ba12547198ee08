"""Finds the weights that a recipe asks for.

Importing timm takes seconds, so a driver without it asks a child process, and only where the name cannot settle it.
"""

import functools
import importlib.util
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


def why_unavailable(model: str) -> str | None:
    """None if the weights of `architecture.tag` are here or can be downloaded; else what to copy where."""
    from trainables.networks import published

    if not published.place_for_copy(model).is_file() and not published.cached(f"timm/{model}"):
        try:
            published.check_reachable(model, f"timm/{model}")
        except RecipeError as error:
            return str(error)
    return None


@functools.cache
def _find_once(source: WeightsSource, _file_status: tuple[int, ...]) -> WeightsFile | None:
    path = source.local
    if source.timm_model is not None:
        path = _find_model(source.timm_model, source.local, source.download)
    return None if path is None else WeightsFile.read(path)


def _find_model(model: str, local: Path | None, download: bool) -> Path | None:
    if download:
        from trainables.networks import published

        if (copy := published.place_for_copy(model)).is_file():
            local, download = copy, False
        elif "." in model and _is_in_timms_source(model) and (file := published.cached(f"timm/{model}")):
            return file
    elif local is None and _is_in_timms_source(model):
        return None
    return (_find_here if "timm" in sys.modules else _find_in_child)(model, local, download)


def _is_in_timms_source(model: str) -> bool:
    """True only of a good name. Of any other, timm itself is asked."""
    architecture, _, tag = model.partition(".")
    wanted = [f"@register_model\ndef {architecture}(", *([f"'{model}':"] if tag else [])]
    timm = importlib.util.find_spec("timm")
    files = Path(timm.origin).parent.glob("models/*.py") if timm and timm.origin else ()
    return any(all(words.encode() in code for words in wanted) for code in map(Path.read_bytes, files))


def _find_here(model: str, local: Path | None, download: bool) -> Path | None:
    from trainables.networks import published, timm_encoder

    timm_encoder.check_name(model)
    if local is not None:
        timm_encoder.TimmEncoder(model, local)  # weights of another model fail here, not in every fit
    return published.fetched(model, timm_encoder.repository(model)) if download else local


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
