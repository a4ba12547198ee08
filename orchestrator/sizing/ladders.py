"""What `init` adds to a study as the time allows, in order: training first, then a search, then repeats.

The first step of a ladder is the least study worth running, and its last step is as far as `init` goes unasked.
A step's settings are laid over those before it, and None gives a setting back its default. Name a timm model
with its tag, by which its weights are found.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from data_prep.settings import Kind


@dataclass(frozen=True)
class Step:
    adds: str  # words that follow "would add"
    frozen: Mapping[str, object] = field(default_factory=dict)  # settings of `probe`
    network: Mapping[str, object] = field(default_factory=dict)  # settings of `finetune`
    networks: int | None = None  # its `ensemble`, which may grow where its training cannot
    candidates: int | None = None
    repeats: int | None = None


def _epochs(*counts: int) -> list[Step]:
    return [Step(f"{count} epochs for the network", network={"epochs": count}) for count in counts]


def _repeats(*counts: int) -> list[Step]:
    return [Step(f"{count} repeats, which make comparisons surer", repeats=count) for count in counts]


def _search(candidates: int, **ranges: object) -> Step:
    return Step(f"a search among {candidates} candidates for the network", network=ranges, candidates=candidates)


AVERAGED = [Step(f"an average of {count} networks", networks=count) for count in (2, 3, 4, 5, 6, 8)]
DINOV2_SMALL = "vit_small_patch14_dinov2.lvd142m"

LADDERS: dict[Kind, list[Step]] = {
    "volume": [
        Step("the least", frozen={"model": DINOV2_SMALL, "size": 70}, network={"input_size": 32, "epochs": 4}),
        Step("finer pictures for the frozen model", frozen={"size": 112}),
        *_epochs(6, 8, 11, 15, 20),
        Step("still finer pictures for the frozen model", frozen={"size": 168}),
        *_epochs(25, 30, 35, 40, 50, 60, 75),
        Step("a network twice as wide", network={"width": 16}),
        Step("finer volumes for the network", network={"input_size": 48}),
        Step("100 epochs on turned and zoomed volumes", network={"epochs": 100, "augment": True}),
        Step("whole volumes for the network", network={"input_size": None}),
        _search(4, lr={"log": [1e-3, 1e-2]}),
        *_repeats(2, 3),
    ],
    "image": [
        Step(
            "the least",
            frozen={"model": DINOV2_SMALL, "size": 112},
            network={"model": "resnet18.a1_in1k", "input_size": 96, "epochs": 2},
        ),
        Step("finer pictures for the frozen model", frozen={"size": None}),
        *_epochs(3, 4, 5, 6, 8),
        Step("finer pictures for the network", network={"input_size": 128}),
        *_epochs(11, 15),
        Step("pictures of up to 224 pixels for the network", network={"input_size": None}),
        Step("training more of the network's layers", network={"frozen": 0.1}),
        _search(4, lr={"log": [3e-4, 3e-3]}),
        *_repeats(2, 3),
    ],
}


def ladder_for(kind: Kind, single_split: bool) -> list[Step]:
    """Folds test the average of their inner networks. A single split tests one, so it gets more before a search."""
    steps = LADDERS[kind]
    search = next(place for place, step in enumerate(steps) if step.candidates)
    return [*steps[:search], *AVERAGED * single_split, *steps[search:]]
