import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pytorch_metric_learning.losses import SupConLoss

from benchmarks.stock_networks import supcon_loss
from tests.trainables.tiny_fits import quick
from trainables.contract.recipe import Batch, Task, cross_entropy
from trainables.contract.references import RecipeReference
from trainables.recipes.catalogue import load_recipe
from trainables.recipes.losses import class_aware_simclr, supervised_contrastive

label_lists = st.lists(st.integers(0, 3), min_size=2, max_size=10)
temperatures = st.floats(0.03, 1)


def projections_for(labels):
    return torch.randn(len(labels), 5, dtype=torch.float64, generator=torch.Generator().manual_seed(sum(labels)))


def naive(z, labels, temperature, positives_of):
    """The papers' sum, term by term."""

    def score(i, j):
        return math.exp(float(torch.cosine_similarity(z[i], z[j], dim=0)) / temperature)

    total = 0.0
    for label in set(labels):
        members = [i for i, own in enumerate(labels) if own == label]
        for i in members:
            attraction = sum(score(i, j) for j in positives_of(i, members))
            repulsion = sum(score(i, j) for j in range(len(labels)) if j not in members)
            if attraction:
                total -= math.log(attraction / (attraction + repulsion)) / len(members)
    return total


def equation_2(z, labels, temperature):
    return naive(z, labels, temperature, lambda i, members: [j for j in members if j != i])


@quick
@given(label_lists, temperatures)
def test_simclr_equals_equation_1(labels, temperature):
    both = labels * 2
    z = projections_for(both)
    expected = naive(z, both, temperature, lambda i, members: [(i + len(labels)) % len(both)])
    assert float(class_aware_simclr(z, torch.tensor(both), temperature)) == pytest.approx(expected, abs=1e-9)


@quick
@given(label_lists, temperatures)
def test_supcon_equals_equation_2(labels, temperature):
    z, y = projections_for(labels), torch.tensor(labels)
    expected = pytest.approx(equation_2(z, labels, temperature), abs=1e-9)
    assert float(supervised_contrastive(z, y, temperature)) == expected
    assert float(supcon_loss(torch.nn.functional.normalize(z), y, temperature)) == expected


@quick
@given(label_lists, temperatures)
def test_positives_outside_equals_pytorch_metric_learning(labels, temperature):
    labels = [*labels, 4, 4, 4, 5]  # the reference gives 0 without several positive and negative pairs
    z, y = projections_for(labels), torch.tensor(labels)
    expected = float(SupConLoss(temperature)(z, y))
    assert float(supervised_contrastive(z, y, temperature, outside=True)) == pytest.approx(expected, rel=1e-6)


def test_combined_loss_equals_equation_4():
    recipe, task = (
        load_recipe(RecipeReference("contrastive"), {"depth": 10, "width": 2, "ce_weight": 0.5}),
        Task(3, (1, 8, 8, 8)),
    )
    network, labels = recipe.network(task).requires_grad_(False), [0, 1, 2, 0, 1, 2]
    features = torch.randn(6, 16)
    logits = network.head(features)
    entropy = -sum(math.log(logits[i].softmax(0)[label]) for i, label in enumerate(labels)) / 6
    loss = recipe.stages(task)[0].loss(Batch(network, features, logits, torch.tensor(labels), None))
    assert float(loss) == pytest.approx(equation_2(network.projection(features), labels, 0.1) + entropy / 2, rel=1e-4)


def test_class_weights_multiply_each_samples_loss():
    batch = Batch(None, None, torch.zeros(3, 2), torch.tensor([0, 0, 1]), torch.tensor([0.5, 3.0]))
    assert float(cross_entropy(batch)) == pytest.approx(math.log(2) * 4 / 3)


@pytest.mark.parametrize("labels", [[0, 0, 1], [0, 1, 2], [0, 0], [0]])
@pytest.mark.parametrize("outside", [False, True])
def test_anchors_without_positives_or_negatives_keep_gradients_finite(labels, outside):
    z = projections_for(labels).float().requires_grad_()
    loss = supervised_contrastive(z, torch.tensor(labels), 0.001, outside=outside)
    loss.backward()
    assert loss.isfinite() and z.grad.isfinite().all()
