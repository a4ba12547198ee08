"""A pretend CUDA card.

Its tensors lie on the meta device, say `cuda` to Python, and keep their values on the CPU. So the CUDA branches and the
loss scaler run, results can be compared, and mixing devices is an error as on a card. CUDA's own kernels do not run.
"""

from collections import Counter
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
import timm  # noqa: F401  (these two look for a card as they load)
import torch
import torch._dynamo
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map

from trainables.devices import gpu_faults, hardware

aten = torch.ops.aten
META = torch.device("meta")
AUTOCAST = torch.conv2d, torch.conv3d, torch.nn.functional.linear, torch.Tensor.matmul
CONVOLUTIONS = aten.convolution, aten.convolution_backward
INDEXING = aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_  # these take indices on the CPU too

card = SimpleNamespace()
_card_generators = set()


class OnCard(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl
    device, is_cuda, is_meta = torch.device("cuda", 0), True, False

    @staticmethod
    def __new__(cls, values):
        layout = {"strides": values.stride(), "storage_offset": values.storage_offset(), "dtype": values.dtype}
        tensor = torch.Tensor._make_wrapper_subclass(cls, values.shape, device=META, **layout)
        tensor.held = values
        card.peak = max(card.peak, values.nbytes)  # of memory, only the largest tensor counts
        if values.nbytes > card.cap * card.total_memory:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return tensor

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        return _dispatch(func, args, kwargs or {})

    def tolist(self):
        return self.cpu().tolist()

    def __repr__(self):
        return f"OnCard({self.held})"


class PretendGenerator(torch.Generator):
    def __new__(cls, device="cpu"):
        generator = super().__new__(cls, "cpu")
        if torch.device(device).type == "cuda":
            _card_generators.add(generator._cdata)
        else:
            _card_generators.discard(generator._cdata)
        return generator

    def __init__(self, device="cpu"):
        pass


def _dispatch(func, args, kwargs):
    tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
    reads_card = any(isinstance(tensor, OnCard) for tensor in tensors)
    asked = kwargs.get("device")
    to_card = reads_card if asked is None else _renamed(asked) == META
    if not reads_card and not to_card:
        return func(*args, **kwargs)
    card.calls[func.overloadpacket.__name__] += 1
    _refuse_mixed_devices(func, args, kwargs, tensors if reads_card else [])
    inner, named = tree_map(lambda leaf: leaf.held if isinstance(leaf, OnCard) else leaf, (args, kwargs))
    named |= {} if asked is None else {"device": torch.device("cpu")}
    result = _convolved(func, inner) if func.overloadpacket in CONVOLUTIONS else func(*inner, **named)
    if func is aten.copy_.default:
        return args[0]
    if not to_card or result is None:
        return result
    result = tree_map(lambda leaf: OnCard(leaf) if isinstance(leaf, torch.Tensor) else leaf, result)
    return return_and_correct_aliasing(func, args, kwargs, result)


def _convolved(func, args):
    """Summed in float32, and without oneDNN: the card's path has no guard against its faults."""
    wide = [one.float() if isinstance(one, torch.Tensor) else one for one in args]
    with torch.backends.mkldnn.flags(enabled=False, allow_tf32=None, fp32_precision=None):
        return tree_map(lambda leaf: leaf if leaf is None else leaf.to(args[0].dtype), func(*wide))


def _refuse_mixed_devices(func, args, kwargs, tensors):
    if func is aten.copy_.default:
        return
    if func.overloadpacket in INDEXING and isinstance(args[0], OnCard):
        tensors = [tensor for tensor in tensors if not any(tensor is index for index in args[1])]
    written = args[0] if func._schema.is_mutable else None
    strays = [t for t in tensors if not isinstance(t, OnCard) and (t.ndim or t is written)]
    generator = kwargs.get("generator")
    if strays or (generator is not None and generator._cdata not in _card_generators):
        raise RuntimeError(f"Expected all tensors to be on the same device, but {func} found cuda:0 and cpu")


class _Factories(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        return _dispatch(func, args, kwargs or {})


class _CudaAsMeta(TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs = {name: _renamed(value) for name, value in (kwargs or {}).items()}
        if func is torch.Tensor.to:
            args = [_renamed(value) for value in args]
        if func is torch.tensor and kwargs.get("device") == META:  # it would drop the values
            return func(*args, **kwargs | {"device": "cpu"}).to(META)
        if func in AUTOCAST and torch.is_autocast_enabled("cuda"):
            args = [one.to(torch.get_autocast_dtype("cuda")) if isinstance(one, OnCard) else one for one in args]
        return func(*args, **kwargs)


def _renamed(value):
    return META if isinstance(value, str | torch.device) and str(value).startswith("cuda") else value


@contextmanager
def plugged_in():
    """Yields the card. Its fields may be changed, and `calls` counts each operation on it."""
    vars(card).update(name="Pretend card", major=8, minor=0, total_memory=16 * 2**30, cap=1.0, peak=0, calls=Counter())
    stand_ins = {
        "_lazy_init": lambda: None,
        "is_available": lambda: True,
        "is_bf16_supported": lambda *_, **__: True,
        "device_count": lambda: 1,
        "current_device": lambda: 0,
        "synchronize": lambda: None,
        "get_device_properties": lambda index: card,
        "mem_get_info": lambda: (card.total_memory, card.total_memory),
        "set_per_process_memory_fraction": lambda cap: setattr(card, "cap", cap),
        "get_per_process_memory_fraction": lambda: card.cap,
        "is_initialized": lambda: True,
        "memory_reserved": lambda: 0,
        "max_memory_reserved": lambda: card.peak,
        "reset_peak_memory_stats": lambda: setattr(card, "peak", 0),
        "empty_cache": lambda: None,
        "manual_seed": lambda seed: None,  # its draws come from the CPU's generator
        "get_rng_state": lambda index: None,
        "set_rng_state": lambda state, index: None,
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, stand_in in stand_ins.items():
            patch.setattr(torch.cuda, name, stand_in)
        patch.setattr(torch.backends.cuda, "is_built", lambda: True)
        patch.setattr(torch, "Generator", PretendGenerator)
        patch.setattr(torch.Tensor, "pin_memory", torch.Tensor.clone)
        patch.setattr(torch.__future__, "_overwrite_module_params_on_conversion", True)
        patch.setattr(gpu_faults, "_is_apple_silicon", lambda: False)
        patch.setattr(gpu_faults, "why_unusable", gpu_faults.why_unusable.__wrapped__)
        patch.setattr(hardware, "_gpu_share", None)
        with _CudaAsMeta(), _Factories():
            assert gpu_faults.why_unusable() is None
            card.calls.clear()
            patch.setattr(gpu_faults, "why_unusable", lambda: None)
            yield card
