import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression

from trainables.training.linear_probe import solve_head


@pytest.mark.parametrize("weights", [None, [0.5, 1.0, 3.0]])
@pytest.mark.parametrize("width", [5, 200])
def test_the_head_converges_to_scikit_learns(weights, width):
    rng, labels = np.random.default_rng(0), np.arange(90) % 3
    features = 5 + 1e-2 * (rng.normal(size=(90, width)) + labels[:, None] * rng.normal(size=width))
    head, given = torch.nn.Linear(width, 3), torch.tensor(features).float()
    solve_head(head, given, labels, weights and torch.tensor(weights))
    scaled = (features - features.mean(0)) / (features - features.mean(0)).std()
    reference = LogisticRegression(tol=1e-9, max_iter=5000, class_weight=weights and dict(enumerate(weights)))
    expected = reference.fit(scaled, labels).predict_proba(scaled)
    np.testing.assert_allclose(head(given).softmax(1).detach(), expected, atol=2e-3)


def test_features_that_say_nothing_give_the_classes_shares():
    head, features = torch.nn.Linear(4, 3), torch.ones(8, 4)
    solve_head(head, features, np.array([0, 0, 0, 0, 0, 0, 1, 1]), None)
    np.testing.assert_allclose(head(features[0]).softmax(0).detach(), [0.75, 0.25, 0], atol=1e-4)
