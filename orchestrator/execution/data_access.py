"""How a worker gets its data and hands back its records: from the driver's disk, or through Ray from other nodes."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import ray
from filelock import FileLock
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from data_prep.files import whole_file
from data_prep.hashing import file_digest
from orchestrator.execution.versions import training_versions
from orchestrator.storage.records import FitStore
from orchestrator.study.named_files import texts_in, with_texts
from trainables.contract.request import FitRequest, FitResult
from trainables.recipes.user_modules import code_of

if TYPE_CHECKING:
    from orchestrator.search.encodings import Encoding

NamesFiles = TypeVar("NamesFiles", FitRequest, "Encoding")


@dataclass(frozen=True)
class SentFile:
    name: str  # within the node's folder of sent files
    content: Any  # a reference into Ray's object store, which keeps one copy on each node


@dataclass(frozen=True)
class DataAccess:
    """A worker's side."""

    driver_node: str
    run: Path
    pixels_file: Path
    versions: dict[str, str]
    remote_store: Any
    remote_pixels: Any
    copies: Mapping[str, Path]  # the run folder's, by the names that settings give them
    sent_files: dict[Path, SentFile]

    @cached_property  # asked on workers only, so the answer never travels
    def on_driver_node(self) -> bool:
        return bool(ray.get_runtime_context().get_node_id() == self.driver_node)

    def pixels(self) -> np.ndarray:
        return np.load(self.pixels_file, mmap_mode="r") if self.on_driver_node else ray.get(self.remote_pixels)

    @cached_property
    def store(self) -> "FitStore | _RemoteStore":
        return FitStore(self.run) if self.on_driver_node else _RemoteStore(self.remote_store)

    def localised(self, request: NamesFiles) -> NamesFiles:
        """The request with its files where this node can read them."""
        local, recipe, weights = self._local_copies, request.recipe, request.pretrained
        places = {written: str(local.get(copy, copy)) for written, copy in self.copies.items()}
        changes: dict[str, Any] = {
            "recipe": recipe.at(local.get(recipe.file, recipe.file)) if recipe.file else recipe,
            "settings": with_texts(request.settings, lambda text: places.get(text, text)),
            "pretrained": weights and weights.at(local.get(weights.path, weights.path)),
        }
        if isinstance(request, FitRequest):
            changes["arrays"] = {name: local.get(file, file) for name, file in request.arrays.items()}
        return dataclasses.replace(request, **changes)

    @cached_property
    def _local_copies(self) -> dict[Path, Path]:
        return {file: self._local_copy(sent) for file, sent in self.sent_files.items() if not self.on_driver_node}

    def _local_copy(self, sent: SentFile) -> Path:
        node: Any = ray._private.worker._global_node
        path = Path(node.get_session_dir_path()) / "nestfold" / sent.name
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.parent / ".lock"):
            if not path.exists():
                with whole_file(path, private=True) as scratch:
                    scratch.write_bytes(memoryview(ray.get(sent.content)))
        return path


class DataSender:
    """The driver's side. It owns what is sent, so nothing is lost with a worker."""

    def __init__(self, run: Path, pixels_file: Path, copies: Mapping[str, Path], *, cluster: bool) -> None:
        node = ray.get_runtime_context().get_node_id()
        store = pixels = None
        if cluster:
            here = NodeAffinitySchedulingStrategy(node, soft=False)
            restarting_store = ray.remote(FitStore).options(
                num_cpus=0, max_restarts=-1, max_task_retries=-1, max_concurrency=4, scheduling_strategy=here
            )
            store = restarting_store.remote(run)
            pixels = ray.put(np.asarray(np.load(pixels_file, mmap_mode="r")))
        self.access = DataAccess(node, run, pixels_file, training_versions(), store, pixels, copies, {})
        self._send, self._send_recipe = cache(_send), cache(_send_recipe)

    def access_for(self, requests: Sequence["FitRequest | Encoding"]) -> DataAccess:
        if self.access.remote_store is None:
            return self.access
        sent: dict[Path, SentFile] = {}
        for request in requests:
            files = [self.access.copies[text] for text in texts_in(request.settings) if text in self.access.copies]
            if isinstance(request, FitRequest) and request.arrays:
                files += request.arrays.values()  # a linear fit reads features, and not the weights that made them
            elif request.pretrained:
                files.append(request.pretrained.path)
            sent |= {file: self._send(file) for file in files}
            sent |= self._send_recipe(request.recipe.file) if request.recipe.file else {}
        return dataclasses.replace(self.access, sent_files=sent)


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


def _send_recipe(file: Path) -> dict[Path, SentFile]:
    """The run folder's copy, whose folder is named by its content."""
    return {
        module.file: SentFile(f"{file.parent.name}/{module.name}", ray.put(module.source))
        for module in code_of(file).modules
    }


def _send(file: Path) -> SentFile:
    """Mapped, so that features larger than the driver's memory can go."""
    content = np.asarray(np.memmap(file, mode="r")) if file.stat().st_size else b""
    return SentFile(f"{file_digest(file)[:32]}/{file.name}", ray.put(content))
