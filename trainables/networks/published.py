"""Where a timm model's published weights are: on this machine, or on the Hugging Face hub. It imports no torch."""

from pathlib import Path

import huggingface_hub
from huggingface_hub import constants

from trainables.contract.request import RecipeError

FILE = "model.safetensors"
PATIENCE = 5  # seconds; left to itself, the hub's client waits and retries for minutes


def place_for_copy(model: str) -> Path:
    """Where a user with no internet puts the file. The hub's own cache takes more than one file to fill."""
    return Path(constants.HF_HOME, "timm", f"{model}.safetensors")


def cached(repository: str) -> Path | None:
    found = huggingface_hub.try_to_load_from_cache(repository, FILE)
    return Path(found) if isinstance(found, str) else None


def check_reachable(model: str, repository: str) -> None:
    try:
        huggingface_hub.get_hf_file_metadata(huggingface_hub.hf_hub_url(repository, FILE), timeout=PATIENCE)
    except Exception as error:  # the hub client's errors share no base class
        raise _not_downloaded(model, repository, error) from error


def fetched(model: str, repository: str) -> Path:
    """The file in the hub's cache. What is there already is used without asking the hub, so a study's weights stay."""
    if file := cached(repository):
        return file
    check_reachable(model, repository)
    try:
        return Path(huggingface_hub.hf_hub_download(repository, FILE))
    except Exception as error:
        raise _not_downloaded(model, repository, error) from error


def _not_downloaded(model: str, repository: str, error: Exception) -> RecipeError:
    reason = str(error).strip().partition("\n")[0][:200] or type(error).__name__
    return RecipeError(
        f"model: could not download {repository} ({reason}). On a machine with internet, download\n"
        f"  {constants.HUGGINGFACE_CO_URL_HOME}{repository}/resolve/main/{FILE}\n"
        "and copy it to this machine as\n"
        f"  {place_for_copy(model)}\n"
        "or put it anywhere, and name it under `weights`."
    )
