import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components

from data_prep.audit.groups import leaders


@settings(derandomize=True, deadline=None, max_examples=50, database=None)
@given(links=st.lists(st.tuples(st.integers(0, 19), st.integers(0, 19)), max_size=25))
def test_groups_are_scipys_connected_components(links):
    graph = np.zeros((20, 20))
    for link in links:
        graph[link] = 1
    parts = connected_components(graph, directed=False)[1].tolist()
    assert leaders(20, links) == [parts.index(part) for part in parts]
