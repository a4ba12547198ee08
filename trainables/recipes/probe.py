"""`probe`: a frozen timm model under a linear head."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from trainables.contract.linear import Encoded, LinearRecipe
from trainables.contract.recipe import Task
from trainables.networks.timm_maps import TimmMaps
from trainables.networks.views import Views
from trainables.recipes.probe_settings import ProbeSettings

CENTRE_REACH = 0.35  # the SD of a Gaussian, where the sample's edges are at -1 and 1
MAP_EDGES = {2: 16, 3: 8}  # by the number of axes
PATTERNS = 16
PIXELS_A_PASS = 2**17  # more would leave a CPU's cache


class Probe(LinearRecipe):
    Settings = ProbeSettings

    def encoder(self, task: Task) -> nn.Module:
        return ProbeEncoder(self.settings, task)

    def heat_maps(self, places: np.ndarray, weights: np.ndarray) -> np.ndarray:
        loadings, patterns = np.split(places, [weights.shape[1]], axis=2)
        shape = next((edge,) * axes for axes, edge in MAP_EDGES.items() if edge**axes == patterns.shape[2])
        return np.einsum("np,npc->nc", np.einsum("npf,nf->np", loadings, weights), patterns).reshape(-1, *shape)


class ProbeEncoder(nn.Module):
    """For each file of a sample and each of two depths: every feature's mean and spread over a picture's positions.

    Each position has a share in each of those. A table of all shares would be several times the sample's size, so
    `places` holds its strongest patterns: a row each, of loadings on the features and then of a map.
    """

    def __init__(self, settings: ProbeSettings, task: Task) -> None:
        super().__init__()
        edges = task.sample_shape[1:]
        self._views, self._centred = Views.of(edges, settings.slices), settings.centred
        self._map_edge, size = MAP_EDGES[len(edges)], settings.size_for(edges)
        self._a_pass = max(1, PIXELS_A_PASS // size**2)
        planes = [views.edges for views in self._views]
        self.maps = TimmMaps(settings.model, task.pretrained_file, planes, size, exact=settings.size is not None)

    def forward(self, samples: Tensor) -> Encoded:
        features, shares = zip(*(self._pooled(views, samples) for views in self._views), strict=True)
        with torch.no_grad():
            places = self._places(list(shares))
        return Encoded(torch.stack(features).mean(dim=0), places)

    def _pooled(self, views: Views, samples: Tensor) -> tuple[Tensor, Tensor]:
        """Features (samples, d), and each position's share above the average (samples, d, pictures, rows, columns)."""
        pictures = views.pictures(samples)
        passes = [self.maps(some) for some in pictures.flatten(0, 2).split(self._a_pass)]
        depths = [torch.cat(maps).unflatten(0, pictures.shape[:3]).movedim(2, 3) for maps in zip(*passes, strict=True)]
        features, shares = [], []
        for maps in depths:  # (samples, files, d, pictures, rows, columns)
            # Depths and models differ a hundredfold in scale.
            maps = maps * (maps.square().mean(dim=(2, 3, 4, 5), keepdim=True) + 1e-20).rsqrt()
            weight = self._weight(maps)
            in_picture = weight / weight.sum(dim=(1, 2), keepdim=True)
            mean = (maps * in_picture).sum(dim=(4, 5), keepdim=True)
            squares = (maps - mean).square()
            spread = ((squares * in_picture).sum(dim=(4, 5), keepdim=True) + 1e-6).sqrt()
            for values in (maps, squares / spread):  # the latter average to the spread
                pooled = (values * weight).sum(dim=(3, 4, 5), keepdim=True)
                features.append(pooled.flatten(1))
                shares.append(_on_grid(((values - pooled) * weight).detach().flatten(1, 2), depths[0].shape[4:]))
        return torch.cat(features, dim=1), torch.cat(shares, dim=1)

    def _weight(self, maps: Tensor) -> Tensor:
        """Of each position (pictures, rows, columns). They sum to 1."""
        places = torch.meshgrid(*((2 * torch.arange(n) + 1) / n - 1 for n in maps.shape[3:]), indexing="ij")
        distance = torch.stack(places).square().sum(dim=0).to(maps) * self._centred
        return (-distance / (2 * CENTRE_REACH**2)).flatten().softmax(dim=0).view_as(distance)

    def _places(self, shares: list[Tensor]) -> Tensor:
        table = torch.cat([own.flatten(2) for own in shares], dim=2)  # (samples, features, positions)
        patterns = table[:, :: max(1, table.shape[1] // PATTERNS)][:, :PATTERNS].mT
        for _ in range(3):  # subspace iteration: a full SVD would cost as much as the model
            patterns = torch.linalg.qr(table.mT @ (table @ torch.linalg.qr(patterns).Q)).Q
        loadings = (table @ patterns).mT
        parts = patterns.mT.split([own[0, 0].numel() for own in shares], dim=2)
        maps = [
            views.in_sample(part.unflatten(2, own.shape[2:]) * part.shape[2] / table.shape[2], self._map_edge)
            for views, part, own in zip(self._views, parts, shares, strict=True)
        ]
        peak = loadings.abs().amax(dim=(1, 2), keepdim=True).clamp(min=1e-30)  # into the range of float16
        return torch.cat([loadings / peak, torch.stack(maps).sum(dim=0).flatten(2)], dim=2)


def _on_grid(shares: Tensor, grid: torch.Size) -> Tensor:
    """The same totals, spread over another grid of rows and columns."""
    if shares.shape[3:] == grid:
        return shares
    spread = functional.interpolate(shares.flatten(1, 2), grid, mode="bilinear").unflatten(1, shares.shape[1:3])
    return spread * (shares.shape[3:].numel() / grid.numel())
