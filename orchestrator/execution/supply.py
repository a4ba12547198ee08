"""How a worker gets its data and hands back its records: from the driver's disk, or through Ray from other nodes."""

import dataclasses
import hashlib
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import ray
from filelock import FileLock
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from data_prep.files import whole_file
from orchestrator.execution.versions import training_versions
from orchestrator.storage.records import FitStore
from trainables.contract.request import FitRequest, FitResult


@dataclass(frozen=True)
class Parcel:
    name: str
    content: Any  # a reference into Ray's object store, which keeps one copy on each node


@dataclass(frozen=True)
class Supply:
    """A worker's side."""

    driver_node: str
    run: Path
    pixels_file: Path
    versions: dict[str, str]
    remote_store: Any
    remote_pixels: Any
    parcels: dict[Path, Parcel]

    @property
    def at_home(self) -> bool:
        return bool(ray.get_runtime_context().get_node_id() == self.driver_node)

    def pixels(self) -> np.ndarray:
        return np.load(self.pixels_file, mmap_mode="r") if self.at_home else ray.get(self.remote_pixels)

    def store(self) -> "FitStore | _RemoteStore":
        return FitStore(self.run) if self.at_home else _RemoteStore(self.remote_store)

    def localised(self, request: FitRequest) -> FitRequest:
        """The request with its files where this node can read them."""
        if self.at_home:
            return request
        recipe, weights = request.recipe, request.pretrained
        return dataclasses.replace(
            request,
            recipe=recipe.at(self._unpacked(recipe.file)) if recipe.file else recipe,
            pretrained=weights and weights.at(self._unpacked(weights.path)),
        )

    def _unpacked(self, file: Path) -> Path:
        parcel = self.parcels[file]
        node: Any = ray._private.worker._global_node
        path = Path(node.get_session_dir_path()) / "nestfold" / parcel.name
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.parent / "lock"):
            if not path.exists():
                with whole_file(path) as scratch:
                    scratch.write_bytes(ray.get(parcel.content))
        return path


class Supplier:
    """The driver's side. It owns what is sent, so nothing is lost with a worker."""

    def __init__(self, run: Path, pixels_file: Path, *, cluster: bool) -> None:
        node = ray.get_runtime_context().get_node_id()
        store = pixels = None
        if cluster:
            here = NodeAffinitySchedulingStrategy(node, soft=False)
            tireless = ray.remote(FitStore).options(
                num_cpus=0, max_restarts=-1, max_task_retries=-1, max_concurrency=4, scheduling_strategy=here
            )
            store = tireless.remote(run)
            pixels = ray.put(np.asarray(np.load(pixels_file, mmap_mode="r")))
        self.supply = Supply(node, run, pixels_file, training_versions(), store, pixels, {})
        self._parcel = cache(_parcel)

    def supply_for(self, request: FitRequest) -> Supply:
        if self.supply.remote_store is None:
            return self.supply
        files = [file for file in (request.recipe.file, request.pretrained and request.pretrained.path) if file]
        return dataclasses.replace(self.supply, parcels={file: self._parcel(file) for file in files})


class _RemoteStore:
    def __init__(self, actor: Any) -> None:
        self._actor = actor

    def keep(self, key: str, result: FitResult | None, seconds: float) -> None:
        try:
            ray.get(self._actor.keep.remote(key, result, seconds))
        except ray.exceptions.RayTaskError as error:
            raise error.cause from None

    def load(self, name: str) -> bytes | None:
        content: bytes | None = ray.get(self._actor.load.remote(name))
        return content

    def save(self, name: str, content: bytes) -> None:
        ray.get(self._actor.save.remote(name, content))


def _parcel(file: Path) -> Parcel:
    content = file.read_bytes()
    return Parcel(f"{hashlib.sha256(content).hexdigest()[:32]}/{file.name}", ray.put(content))
