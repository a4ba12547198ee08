import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.compose import make_column_transformer
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from trainables.contract.request import RecipeError
from trainables.linear.cells import read_cells
from trainables.linear.head import Head
from trainables.linear.solver import Design

pytestmark = pytest.mark.filterwarnings("error")


def features_of(rows, width, classes, seed=0):
    generator = np.random.default_rng(seed)
    labels = np.arange(rows) % classes
    features = generator.normal(size=(rows, width)) + 0.5 * generator.normal(size=(classes, width))[labels]
    return (5 + features / np.arange(1, width + 1) ** 0.5).astype(np.float32), labels


def as_cells(*columns):
    return read_cells(np.column_stack([np.asarray(column).astype(str) for column in columns]))


@pytest.mark.parametrize("strength", [1, 0.003])
@pytest.mark.parametrize(("width", "classes"), [(8, 2), (8, 4), (200, 2), (200, 3)])
def test_features_give_what_a_scikit_learn_pipeline_gives(width, classes, strength):
    features, labels = features_of(90, width, classes)
    train, test = features[:60], features[60:]
    variances = train.var(axis=0, dtype=float)
    deviations = np.sqrt(variances + np.median(variances) / 10)
    divisors = deviations * np.sqrt((train / deviations).var(axis=0).sum())
    reference = make_pipeline(
        StandardScaler(with_std=False),
        FunctionTransformer(lambda centred: centred / divisors),
        LogisticRegression(C=1 / strength, tol=1e-10, max_iter=10_000),
    ).fit(train.astype(float), labels[:60])
    head = Design.of(train, None).solve(labels[:60], classes, strength)
    np.testing.assert_allclose(head.probabilities(test, None), reference.predict_proba(test.astype(float)), atol=2e-3)


def test_columns_give_nearly_what_a_scikit_learn_pipeline_gives():
    """Nearly, as the pipeline does not draw in the tails."""
    generator = np.random.default_rng(0)
    age, site = generator.uniform(30, 80, 600).round(), generator.integers(0, 3, 600)
    labels = (generator.logistic(size=600) < (age - 55) / 15 + site - 1).astype(int)
    age[generator.random(600) < 0.1 + 0.2 * labels] = np.nan
    cells, table = as_cells(age, np.array(["north", "south", "west"])[site]), np.column_stack([age, site])
    encoder = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), [0]), (MissingIndicator(), [0]), (OneHotEncoder(), [1])
    )
    reference = make_pipeline(encoder, LogisticRegression(C=100)).fit(table[:400], labels[:400])
    head = Design.of(None, cells[:400]).solve(labels[:400], 2, 0.01)
    np.testing.assert_allclose(head.probabilities(None, cells[400:]), reference.predict_proba(table[400:]), atol=0.025)


def test_one_column_does_not_drown_among_features_nor_features_among_columns():
    generator = np.random.default_rng(0)
    labels = np.arange(400) % 2
    signal, noise = generator.normal(size=(400, 1)) + 1.5 * labels[:, None], generator.normal(size=(400, 300))
    for features, cells in [(1000 * noise, as_cells(signal)), (signal / 1000, as_cells(noise.round(1)))]:
        head = Design.of(features[:200], cells[:200]).solve(labels[:200], 2, 0.3)
        ours = roc_auc_score(labels[200:], head.probabilities(features[200:], cells[200:])[:, 1])
        assert ours > roc_auc_score(labels[200:], signal[200:]) - 0.03


def test_strength_means_the_same_at_any_width_and_scale():
    features, labels = features_of(40, 10, 3)
    wide = 100 * np.tile(features, 30)
    narrow, wider = (Design.of(one, None).solve(labels, 3, 0.1).probabilities(one, None) for one in (features, wide))
    np.testing.assert_allclose(narrow, wider, atol=2e-3)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(
    st.integers(2, 30),
    st.integers(1, 40),
    st.integers(2, 4),
    st.sampled_from([1e-6, 0.003, 1, 1e6]),
    st.integers(1, 30),
)
def test_any_rows_converge_and_score_the_same_alone_and_from_bytes(rows, width, classes, strength, distinct):
    features, labels = features_of(rows, width, classes)
    features = features[np.arange(rows) % distinct]  # copies, with any labels
    cells = as_cells(features[:, 0], np.array(["a", "b", ""])[np.arange(rows) % 3], [""] * rows)
    head = Design.of(features, cells).solve(labels, classes, strength)
    together = head.probabilities(features, cells)
    np.testing.assert_allclose(together.sum(axis=1), 1)
    assert together.min() > 0 and together[:, rows:].sum() < 1e-20  # a class with no row
    alone = Head.from_bytes(head.to_bytes()).probabilities(features[-1:], cells[-1:])
    np.testing.assert_array_equal(alone, together[-1:])


def test_rows_that_are_all_alike_get_the_classes_shares():
    cells = as_cells([0.1] * 12, ["a"] * 12)
    head = Design.of(None, cells).solve(np.array([0] * 9 + [1] * 3), 2, 0.1)
    np.testing.assert_allclose(head.probabilities(None, as_cells([7], ["b"])), [[0.75, 0.25]])


def test_damaged_bytes_are_refused():
    with pytest.raises(RecipeError, match="damaged"):
        Head.from_bytes(b"nothing like a head")
