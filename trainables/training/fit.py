"""One fit, as a pure function from a request and the pixels to held-out predictions."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, fields, replace
from itertools import chain
from typing import get_args

import numpy as np
import torch
from torch import nn

from trainables.contract.recipe import LinearProbe, Network, Recipe, Stage, Task
from trainables.contract.request import Curve, EpochLoss, FitRequest, FitResult, RecipeError, Snapshots
from trainables.contract.settings import RateSchedule, Settings
from trainables.devices import hardware, seeds
from trainables.inference.prediction import predict_groups
from trainables.kernels.determinism import repeatable
from trainables.networks import building
from trainables.networks.frozen import Remembering, folded, with_encoder
from trainables.recipes import catalogue
from trainables.training.linear_probe import solve_head
from trainables.training.loop import StageRun, encodes_once, frozen_features
from trainables.training.snapshots import SnapshotKeeper
from trainables.training.training_set import TrainingSet
from trainables.training.watching import Watcher


def run_fit(
    request: FitRequest, pixels: np.ndarray, snapshots: Snapshots | None = None, *, snapshot_seconds: float = 300.0
) -> FitResult:
    """Train on the request's training rows and predict its held-out groups. Snapshots save work and change nothing."""
    if catalogue.is_linear(request.recipe):
        from trainables.linear.fit import run_linear_fit  # with scikit-learn, which a network does not need

        _check_request(request)
        return run_linear_fit(request)
    with seeds.globals_restored(), repeatable(hardware.device()), torch.enable_grad():
        watcher = Watcher(request, pixels, snapshots) if request.watched else None
        models, curves = [], []
        for own in request.of_each_model():
            fit, keeper = PreparedFit.prepare(own, pixels), None
            if snapshots is not None and own.lineage:
                keeper = SnapshotKeeper(snapshots, own, fit.recipe.settings, fit.stages, snapshot_seconds)
            members = range(fit.recipe.settings.ensemble)
            trained = [fit.train(member, keeper, None if member else watcher) for member in members]
            models.append([network for network, _ in trained])
            curves += [curve for _, curve in trained]
        for network in chain(*models) if request.parts else ():  # before the test, so that what is tested is saved
            building.round_large_weights(network, request.pretrained)
        result = fit.predict(models, pixels, request.held_out)
        if watcher:
            voted = len(curves) > 1 or fit.recipe.settings.test_flips
            last = watcher.logits(models[0][0]) if voted else torch.from_numpy(result.probabilities).log()
            result = replace(result, trace=watcher.finished(curves[0], last))
    epochs = zip(*curves, strict=True)
    result = replace(
        result, curve=[rows[0] | {"loss": sum(row["loss"] for row in rows) / len(rows)} for rows in epochs]
    )
    if not (request.keep_model and request.keep_weights):
        return result
    weights = [building.save_weights(networks, request.pretrained) for networks in models]
    return replace(result, part_weights=weights) if request.parts else replace(result, weights=weights[0])


@dataclass(frozen=True)
class PreparedFit:
    """A checked request, ready to train."""

    request: FitRequest
    recipe: Recipe
    task: Task
    stages: list[Stage | LinearProbe]
    data: TrainingSet

    @classmethod
    def prepare(cls, request: FitRequest, pixels: np.ndarray) -> "PreparedFit":
        _check_request(request)
        recipe = catalogue.load_recipe(request.recipe, request.settings)
        recipe.settings.check_data(pixels.shape[1:])
        source, weights = recipe.settings.weights_source(), request.pretrained.path if request.pretrained else None
        if source.is_random != (weights is None):
            asked = "a random start" if source.is_random else "pretrained weights"
            raise RecipeError(f"the settings ask for {asked}, but the weights file is {weights}")
        task = Task(request.classes, pixels.shape[1:], weights)
        seeds.seed_globals(request.seed, "stages")
        return cls(request, recipe, task, _checked_stages(recipe, task), TrainingSet(request, pixels))

    def build(self, member: int) -> Network:
        return building.build(self.recipe, self.task, self.request.seed, member)

    def train(
        self, member: int, keeper: SnapshotKeeper | None, watcher: Watcher | None = None
    ) -> tuple[Network, Curve]:
        network = self.build(member)
        if keeper and (finished := keeper.restore_finished(network, member)) is not None:
            return network, finished
        first, run, curve = self._starting_point(network, member, keeper)
        for index, stage in enumerate(self.stages[first:], start=first):
            if isinstance(stage, LinearProbe):
                weights = self.data.class_weights if stage.class_weights else None
                seeds.seed_globals(self.request.seed, member, stage.name)
                features = frozen_features(self._frozen(network), self.data, self.request)
                losses = [solve_head(network.head, features, self.data.labels, weights)]
            else:
                run = run or StageRun(network, stage, self.data, self.request, member)
                if self._shared_encoder:
                    run.features = frozen_features(self._frozen(network), self.data, self.request)
                while run.step < run.steps:
                    run.advance()
                    if watcher and run.step % run.steps_per_epoch == 0:
                        watcher.after_epoch(run, curve, last_stage=stage is self.stages[-1])
                    if keeper:
                        keeper.after_step(run, member, index, curve)
                run.settle_batch_norm()
                if watcher:
                    watcher.keep_points(run, curve)
                losses, run = run.epoch_losses(), None
            curve += [EpochLoss(stage=stage.name, epoch=epoch, loss=loss) for epoch, loss in enumerate(losses, start=1)]
        if keeper:
            keeper.after_training(network, member, curve)
        return network, curve

    def predict(
        self, models: Sequence[Sequence[Network]], pixels: np.ndarray, groups: Sequence[np.ndarray]
    ) -> FitResult:
        keep = self.request.keep_model
        with ExitStack() as swaps:
            for network in chain(*models) if self._shared_encoder and not keep else ():
                swaps.enter_context(with_encoder(network, self._frozen(network)))
            return predict_groups(
                models,
                pixels,
                groups,
                classes=self.task.classes,
                flips=self.recipe.settings.test_flips,
                precision=None if keep else self.request.precision,
                gradcam=keep,
            )

    @property
    def _shared_encoder(self) -> str | None:
        """Where every fit leaves the pretrained encoder as it is and shows it the samples as they are, its name."""
        if not (self.request.pretrained and all(isinstance(s, LinearProbe) or encodes_once(s) for s in self.stages)):
            return None
        own = asdict(self.recipe.settings)
        for of_training in fields(Settings):
            del own[of_training.name]
        recipe = self.request.recipe
        return repr([recipe.name, catalogue.recipe_version(recipe), own, self.request.precision])

    def _frozen(self, network: Network) -> nn.Module:
        encoder = folded(network.encoder.eval(), self.data.sample_shape)
        return Remembering(encoder, name) if (name := self._shared_encoder) else encoder

    def _starting_point(
        self, network: Network, member: int, keeper: SnapshotKeeper | None
    ) -> tuple[int, StageRun | None, Curve]:
        """The latest stage with a usable snapshot, its run moved to that step, and the curve before it."""
        for index, stage in reversed(list(enumerate(self.stages))):
            if keeper and isinstance(stage, Stage):
                run = StageRun(network, stage, self.data, self.request, member)
                curve = keeper.resume(run, member, index)
                if curve is not None or index == 0:
                    return index, run, curve or []
        return 0, None, []


def _check_request(request: FitRequest) -> None:
    rows, labels = len(request.train), np.asarray(request.labels)
    if rows < 2 or len(labels) != rows or len(request.lesions) not in (0, rows):
        raise ValueError(f"a fit needs 2 rows or more, each with a label: it got {rows} rows and {len(labels)} labels")
    if request.labelled is not None and request.labelled.sum() != rows:
        raise ValueError(f"`labelled` marks {request.labelled.sum()} rows, and the fit trains on {rows}")
    if labels.min() < 0 or labels.max() >= request.classes:
        raise ValueError(f"labels must be class numbers from 0 to {request.classes - 1}")
    if not 0 < request.budget <= 1:
        raise ValueError(f"a budget is a share above 0 and up to 1, not {request.budget}")
    if any(np.isin(group, request.train).any() for group in request.held_out):
        raise ValueError("a held-out row is also a training row")


def _checked_stages(recipe: Recipe, task: Task) -> list[Stage | LinearProbe]:
    listed = recipe.stages(task)
    if not isinstance(listed, Sequence) or not all(isinstance(stage, Stage | LinearProbe) for stage in listed):
        raise RecipeError("stages(self, task) must return a list of Stage and LinearProbe")
    stages = [stage for stage in listed if isinstance(stage, LinearProbe) or stage.epochs > 0]
    names = [stage.name for stage in stages]
    if not stages or len(set(names)) < len(names):
        raise RecipeError(f"a recipe needs a stage with epochs, and a different name for each stage; it has {names}")
    for stage in stages:
        if isinstance(stage, Stage):
            _check_stage(stage, recipe, task)
    return stages


def _check_stage(stage: Stage, recipe: Recipe, task: Task) -> None:
    if stage.batch_size < 2 or stage.views < 1 or stage.schedule not in get_args(RateSchedule):
        raise RecipeError(
            f"the stage {stage.name!r} needs a batch_size of 2 or more, a view or more, "
            f"and a schedule among {', '.join(get_args(RateSchedule))}"
        )
    if stage.patches and (len(task.sample_shape) != 3 or stage.patches.size > min(task.sample_shape[1:])):
        raise RecipeError(f"patches of {stage.patches.size} pixels cannot be cut from samples of {task.sample_shape}")
    if unknown := [name for name in stage.independent_of if not hasattr(recipe.settings, name)]:
        raise RecipeError(f"the stage {stage.name!r} is independent_of {unknown}, which are not settings")
