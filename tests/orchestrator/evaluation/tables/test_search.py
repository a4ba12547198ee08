import pytest

from orchestrator.evaluation.tables.search import at_edge
from orchestrator.study.ranges import Range


@pytest.mark.parametrize(
    ("searched", "inside", "edge"),
    [(("log", [1e-5, 1e-2]), 1e-4, 6e-3), (("uniform", [0, 1]), 0.2, 0.05), (("choice", [64, 32, 128]), 64, 32)],
)
def test_a_best_value_at_the_edge_is_flagged(searched, inside, edge):
    searched = Range(*searched)
    assert at_edge(edge, searched)
    assert not at_edge(inside, searched)
