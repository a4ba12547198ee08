"""Which candidates `check` times."""

from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.checking import _varied

CANDIDATE = st.fixed_dictionaries(
    {"stem": st.sampled_from(["hara", "gentle"]), "width": st.sampled_from([8, 16, 64]), "lr": st.floats(1e-4, 1e-2)}
)


@settings(derandomize=True)
@given(st.lists(CANDIDATE, min_size=1, max_size=30))
def test_every_value_that_changes_the_cost_is_timed(candidates):
    timed = _varied(candidates)
    for name in ("stem", "width"):
        assert {one[name] for one in timed} == {one[name] for one in candidates}
    assert len(timed) == len({(one["stem"], one["width"]) for one in timed}) <= 4
