"""An encoder made cheaper to train: it sees samples at a size of its own, and its first blocks are frozen."""

from typing import Any, Self

from torch import Tensor, nn

from trainables.contract.augmentation import resize
from trainables.contract.request import RecipeError


class TunedEncoder(nn.Module):
    def __init__(self, body: Any, edges: tuple[int, ...], frozen: list[nn.Module]) -> None:
        """`frozen` are modules of `body`. Their own weights and batch-norm statistics never change."""
        super().__init__()
        self.body, self.features = body, body.features
        self.gradcam_layers = getattr(body, "gradcam_layers", None)
        self._edges, self._frozen = edges, frozen
        for module in frozen:
            for parameter in module.parameters(recurse=False):
                parameter.requires_grad_(False)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for module in self._frozen:
            module.training = False
        return self

    def forward(self, samples: Tensor) -> Tensor:
        return self.body(resize(samples, self._edges))


def first_blocks(model: Any, share: float) -> list[nn.Module]:
    """The modules that hold the weights of a timm model's first blocks, of which its stem counts as one."""
    if not share:
        return []
    from timm.models import group_parameters  # our own 3D networks need no timm

    matcher = model.group_matcher(coarse=False) if hasattr(model, "group_matcher") else {}
    blocks = list(group_parameters(model, matcher).values())
    if len(blocks) < 3:
        raise RecipeError(f"frozen is {share}, but timm does not list the blocks of this model: set frozen: 0")
    names = [name.rpartition(".")[0] for block in blocks[: int(share * len(blocks) + 0.5)] for name in block]
    return [model.get_submodule(name) for name in dict.fromkeys(names)]
