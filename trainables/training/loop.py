"""The one training loop. A step depends on the state before it and on its place, so training can resume at any step."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from trainables.contract.recipe import Batch, Network, Stage
from trainables.contract.request import Diverged, FitRequest, RecipeError
from trainables.devices import hardware, seeds
from trainables.kernels.adamw import FusedAdamW
from trainables.kernels.private_names import batch_norms
from trainables.networks import building
from trainables.networks.frozen import folded
from trainables.training import batches
from trainables.training.rate_schedules import rate_factor
from trainables.training.training_set import TrainingSet

_SETTLING_SAMPLES = (32, 512)


def budgeted_epochs(stage: Stage, budget: float) -> int:
    return max(1, round(budget * stage.epochs)) if stage.epochs else 0


def encodes_once(stage: Stage) -> bool:
    return stage.frozen_encoder and stage.augmentation is None and stage.patches is None


def frozen_features(encoder: nn.Module, data: TrainingSet, request: FitRequest) -> Tensor:
    """The encoder's features of every training sample, in one pass."""
    with torch.no_grad():
        chunks = data.in_order(building.chunk_size(data.sample_shape))
        return torch.cat([building.encode(encoder, chunk, request.precision) for chunk in chunks])


class StageRun:
    """One stage of one network's training. Call `advance` until `step` reaches `steps`."""

    def __init__(self, network: Network, stage: Stage, data: TrainingSet, request: FitRequest, member: int) -> None:
        self.network, self.stage, self._data, self._request = network, stage, data, request
        self._augmentation = stage.augmentation
        if stage.augmentation and request.proportions:
            self._augmentation = replace(stage.augmentation, proportions=request.proportions)
        self._place = (request.seed, member, stage.name)
        # An epoch of patches visits each image several times.
        visits = stage.patches.per_image if stage.patches else 1
        self._pool, self._labelled = np.tile(np.arange(len(data)), visits), np.tile(data.labelled, visits)
        self.steps_per_epoch = batches.steps_per_epoch(len(self._labelled), stage.batch_size)
        self.steps = budgeted_epochs(stage, request.budget) * self.steps_per_epoch
        self.samples_per_step = min(len(self._labelled) / self.steps_per_epoch, len(self._pool))
        self.step = 0
        self.losses = torch.zeros(self.steps, device=data.device)
        self._batches: dict[int, list[np.ndarray]] = {}
        self.features: Tensor | None = None  # of every training sample, if the stage encodes once
        self.held_out_logits: dict[int, Tensor] = {}  # by epoch, where the fit is watched

        network.train()
        network.encoder.train(not stage.frozen_encoder)
        frozen = set(network.encoder.parameters()) if stage.frozen_encoder else set()
        parameters = [p for p in network.parameters() if p.requires_grad and p not in frozen]
        if not parameters:
            hint = ": a frozen encoder needs a Network(encoder, head)" if stage.frozen_encoder else ""
            raise RecipeError(f"the stage {stage.name!r} has no parameter to train{hint}")
        self.optimiser = FusedAdamW(parameters, stage.weight_decay, scale_loss=request.precision == "float16")

    @property
    def encodes_once(self) -> bool:
        return encodes_once(self.stage)

    @cached_property  # late, as a snapshot may yet replace the weights
    def _frozen_encoder(self) -> nn.Module:
        return folded(self.network.encoder, self._data.sample_shape)

    def advance(self) -> None:
        epoch, index = divmod(self.step, self.steps_per_epoch)
        positions = self._pool[self._epoch(epoch)[index]]
        if self.encodes_once and self.features is None:
            self.features = frozen_features(self._frozen_encoder, self._data, self._request)
        seeds.seed_globals(*self._place, epoch, index, "network")
        loss = self._loss(positions, seeds.generator(*self._place, epoch, index))
        # A shortened fit stops part-way through the full schedule, so that a longer one can go on from it.
        share = rate_factor(self.stage.schedule, self.step, self.stage.epochs * self.steps_per_epoch)
        self.optimiser.minimise(loss, self.stage.lr * share)
        self.losses[self.step] = loss.detach()
        self.step += 1
        # The only wait for the device, once an epoch.
        if index + 1 == self.steps_per_epoch and not self.losses[self.step - index - 1 : self.step].isfinite().all():
            raise Diverged(f"the loss stopped being finite in epoch {epoch + 1} of the stage {self.stage.name!r}")

    @property
    def settling_samples(self) -> int:
        """How many samples `settle_batch_norm` reads: an eighth of those trained on, within limits."""
        if self.stage.frozen_encoder or not any(norm.training for norm in batch_norms(self.network)):
            return 0
        trained_on = round(self.steps * self.samples_per_step)
        return min(len(self._pool), int(np.clip(trained_on // 8, *_SETTLING_SAMPLES)))

    @torch.no_grad()
    def settle_batch_norm(self, samples: int | None = None) -> None:
        """Measure batch normalisation's statistics afresh, with the final weights, on batches drawn as in training.

        Running averages trail the weights. After a short fit they are so far off that they reorder its predictions.
        """
        if not self.settling_samples:
            return
        count = samples or self.settling_samples
        seeds.seed_globals(*self._place, "settle", "network")
        rng = seeds.generator(*self._place, "settle")
        drawn = rng.permutation(self._pool[np.concatenate(self._draw_batches(rng))])[:count]
        momenta = {norm: norm.momentum for norm in batch_norms(self.network) if norm.training}
        for seen, positions in enumerate(
            np.array_split(drawn, batches.steps_per_epoch(len(drawn), self.stage.batch_size))
        ):
            for norm in momenta:
                norm.momentum = 1 / (seen + 1)
            self.network.head(self._encode(self._samples(positions, rng)))
        for norm, momentum in momenta.items():
            norm.momentum = momentum

    def epoch_losses(self) -> list[float]:
        return self.losses[: self.step].view(-1, self.steps_per_epoch).double().mean(dim=1).tolist()

    def _epoch(self, epoch: int) -> list[np.ndarray]:
        if epoch not in self._batches:
            self._batches = {epoch: self._draw_batches(seeds.generator(*self._place, epoch))}
        return self._batches[epoch]

    def _draw_batches(self, rng: np.random.Generator) -> list[np.ndarray]:
        if self.stage.balanced_batches:
            return batches.balanced(self._data.labels[self._pool], self.stage.batch_size, rng, len(self._labelled))
        if not self._labelled.all():
            return batches.with_stand_ins(self._labelled, self.stage.batch_size, rng)
        return batches.shuffled(len(self._pool), self.stage.batch_size, rng)

    def _loss(self, positions: np.ndarray, rng: np.random.Generator) -> Tensor:
        stage, data = self.stage, self._data
        positions = np.tile(positions, stage.views)
        if self.features is None:
            features = self._encode(self._samples(positions, rng))
        else:
            features = self.features[hardware.send(positions, data.device)]
        logits = building.classify(self.network, features, self._request.classes)
        labels = hardware.send(data.labels[positions], data.device)
        weights = data.class_weights if stage.class_weights else None
        loss = stage.loss(Batch(self.network, features, logits, labels, weights))
        if not isinstance(loss, Tensor) or loss.ndim != 0 or not loss.requires_grad:
            raise RecipeError(f"the loss of the stage {stage.name!r} must be a scalar tensor that carries gradients")
        return loss

    def _samples(self, positions: np.ndarray, rng: np.random.Generator) -> Tensor:
        stage = self.stage
        samples = self._data.patches(positions, stage.patches, rng) if stage.patches else self._data.samples(positions)
        return self._augmentation(samples, rng) if self._augmentation else samples

    def _encode(self, samples: Tensor) -> Tensor:
        encoder, precision = self.network.encoder, self._request.precision
        if self.stage.frozen_encoder:
            with torch.no_grad():
                chunks = samples.split(building.chunk_size(samples.shape[1:]))
                return torch.cat([building.encode(self._frozen_encoder, chunk, precision) for chunk in chunks])
        return building.encode(encoder, samples, precision)
