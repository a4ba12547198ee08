"""What is installed here. Standard library only: it is sent to nodes that may lack nestfold."""

import functools
import hashlib
import importlib.metadata
import importlib.util
import platform
from pathlib import Path

DECIDING = ("nestfold", "torch", "timm", "scikit-learn")
REPORTED = (*DECIDING, "ray", "optuna", "numpy", "scipy", "pandas", "nibabel", "simpleitk", "pillow")


def versions(packages: tuple[str, ...] = REPORTED) -> dict[str, str]:
    found = {"python": platform.python_version()}
    for package in packages:
        try:
            found[package] = importlib.metadata.version(package)
        except importlib.metadata.PackageNotFoundError:
            found[package] = "missing"
    return found


@functools.cache  # so that the keys and the check of each worker see one and the same code
def training_versions() -> dict[str, str]:
    """What must agree between nodes. A CPU build of torch on the head goes with a CUDA build on the workers."""
    found = {package: version.partition("+")[0] for package, version in versions(DECIDING).items()}
    spec = importlib.util.find_spec("trainables")
    files = sorted(Path(spec.origin).parent.rglob("*.py")) if spec and spec.origin else []
    code = hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:16]
    return {package: found[package] for package in DECIDING} | {"nestfold's training code": code}


def deciding_code() -> dict[str, str]:
    """What a fit's key holds of the installed code. A release that leaves training alone keeps every fit."""
    return {name: version for name, version in training_versions().items() if name != "nestfold"}


def mismatch(expected: dict[str, str], address: str) -> str | None:
    """Run on a node: how it differs from the driver, if it does."""
    here = training_versions()
    differences = [f"{name} {here.get(name)} (not {it})" for name, it in expected.items() if here.get(name) != it]
    if not differences:
        return None
    return f"Node {platform.node()} at {address} has {', '.join(differences)}. Install the same versions on every node."
