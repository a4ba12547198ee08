"""A model's settings with no path of the user's machine, since a path can name a person."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path, PureWindowsPath

from orchestrator.study.named_files import with_texts
from trainables.contract.request import SettingValues

# From the root, from home or from a drive; perhaps after a prefix, as in `file:/data`.
MACHINE_PATH = re.compile(r"(^|[\s:=,;])(~?/(?!/)|\\\\|[A-Za-z]:[\\/])\S|file://")


def without_paths(
    settings: SettingValues, copies: Mapping[str, Path], tell: Callable[[str], None], headers: Sequence[str] = ()
) -> tuple[SettingValues, dict[str, Path | None]]:
    """Also gives each name in the model's folder that stands in for a path, with the file to copy there, if any.

    The settings in `headers` hold columns' names, which may look like paths, as "WBC /uL" does.
    """
    stand_ins: dict[str, Path | None] = {}

    def in_model(text: str) -> str:
        if not MACHINE_PATH.search(text):
            return text
        name = f"setting-{len(stand_ins) + 1}-{PureWindowsPath(text).name}"
        file = copies.get(text) or os.path.expanduser(text)  # noqa: PTH111
        stand_ins[name] = Path(file) if os.path.isfile(file) else None  # noqa: PTH113 (Path's raises on a long name)
        if stand_ins[name]:
            tell(f"A setting names {text}, so the model's folder gets a copy, as {name}.")
        else:
            tell(f"A setting names {text}. If the recipe reads that, copy it to the model's folder as {name}.")
        return name

    # The weights that training began with are of no use to a trained model.
    started = {"weights": PureWindowsPath(name).name} if isinstance(name := settings.get("weights"), str) else {}
    kept = {name: settings[name] for name in headers}
    return {**with_texts({**settings, **started, **dict.fromkeys(kept)}, in_model), **kept}, stand_ins
