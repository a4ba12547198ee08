"""Weights as a run folder stores them, without the tensors that the pretrained file holds, and made whole again."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from trainables.contract.references import WeightsFile
from trainables.contract.request import RecipeError

LEFT_OUT = "__pretrained__"  # JSON: the file's digest, and the name in it of each tensor that was left out
AVERAGED = "averaged"  # an average's weights are named averaged.0.*, averaged.1.*, ...

State = dict[str, Tensor]


def without_pretrained(state: State, pretrained: WeightsFile | None) -> State:
    """Tensors are matched by content, so a recipe may load the file in any way and under any names."""
    if pretrained is None:
        return state
    offered, alike = _tensors_in(pretrained.path), defaultdict(list)
    for name, tensor in sorted(offered.items()):
        alike[_beginning(tensor)].append(name)
    sources = {}
    for name, tensor in sorted(state.items()):
        same = (other for other in alike[_beginning(tensor)] if torch.equal(_bits(offered[other]), _bits(tensor)))
        if (source := next(same, None)) is not None:
            sources[name] = source
    if not sources:
        return state
    changed = {name: tensor for name, tensor in state.items() if name not in sources}
    return changed | {LEFT_OUT: json_tensor({"digest": pretrained.digest, "names": sources})}


def with_pretrained(state: State, files: Iterable[WeightsFile]) -> State:
    """The whole state, from whichever of the files it started from."""
    if LEFT_OUT not in state:
        return state
    left_out = json_of(state[LEFT_OUT])
    file = next((file for file in files if file.digest == left_out["digest"]), None)
    if file is None:
        raise RecipeError(f"the pretrained weights with the SHA-256 {left_out['digest']} are missing or damaged")
    offered = _tensors_in(file.path)
    changed = {name: tensor for name, tensor in state.items() if name != LEFT_OUT}
    return changed | {name: offered[source].contiguous().clone() for name, source in left_out["names"].items()}


def whole_weights(stored: Sequence[bytes], files: Iterable[WeightsFile]) -> bytes:
    """One file that needs no other, from the stored weights of a model, or of each model of an average."""
    states = [safetensors.torch.load(content) for content in stored]
    if len(states) == 1 and LEFT_OUT not in states[0]:
        return stored[0]
    files = list(files) if any(LEFT_OUT in state for state in states) else []
    states = [with_pretrained(state, files) for state in states]
    if len(states) == 1:
        return safetensors.torch.save(states[0])
    return safetensors.torch.save(
        {f"{AVERAGED}.{number}.{name}": tensor for number, state in enumerate(states) for name, tensor in state.items()}
    )


def states_of_models(whole: State) -> list[State]:
    """One for each model of an average."""
    if not whole or not all(name.startswith(f"{AVERAGED}.") for name in whole):
        return [whole]
    states: defaultdict[int, State] = defaultdict(dict)
    for name, tensor in whole.items():
        _, number, own = name.split(".", 2)
        states[int(number)][own] = tensor
    return [states[number] for number in sorted(states)]


def read_weights(file: Path) -> State:
    # By content, not by suffix: caches and workers keep the file under its hash.
    with file.open("rb") as content:
        if content.read(9)[8:] == b"{":
            return safetensors.torch.load_file(file)
        content.seek(0)
        return torch.load(content, map_location="cpu", weights_only=True)


def as_safetensors(file: Path) -> bytes:
    """A timm model's checkpoint, for a folder that may hold no pickle."""
    content: Any = read_weights(file)
    state = content.get("state_dict", content.get("model", content))
    return safetensors.torch.save({name: t.contiguous().clone() for name, t in state.items() if isinstance(t, Tensor)})


def json_tensor(value: object) -> Tensor:
    return torch.frombuffer(bytearray(json.dumps(value).encode()), dtype=torch.uint8)


def json_of(tensor: Tensor) -> Any:
    return json.loads(tensor.numpy().tobytes())


def _tensors_in(file: Path) -> State:
    try:
        content = read_weights(file)
    except (OSError, MemoryError):
        raise
    except Exception:  # a user's recipe may read a file of any format, and then every tensor is stored
        return {}
    named = content.items() if isinstance(content, Mapping) else ()
    dense = ((name, one) for name, one in named if isinstance(one, Tensor) and one.layout == torch.strided)
    return {name: one.detach() for name, one in dense if isinstance(name, str) and not one.is_quantized}


def _beginning(tensor: Tensor) -> tuple[object, ...]:
    return tensor.dtype, tensor.shape, _bits(tensor)[:64].numpy().tobytes()


def _bits(tensor: Tensor) -> Tensor:
    return tensor.contiguous().view(-1).view(torch.uint8)
