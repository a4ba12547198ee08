from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from data_prep.manifest.ids import scan_ids

PATHS = st.tuples(st.lists(st.sampled_from("xyz"), max_size=3), st.sampled_from(["a.nii", "a.nii.gz", "b.nii"]))


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(PATHS.map(lambda parts: Path(*parts[0], parts[1])), unique=True))
def test_default_ids_are_distinct_and_the_same_on_every_machine(paths):
    here, there = (scan_ids(root / path for path in paths) for root in (Path("/home/me"), Path("/mnt/a/b")))
    ids = [here[Path("/home/me") / path] for path in paths]
    assert ids == [there[Path("/mnt/a/b") / path] for path in paths]
    assert len(set(ids)) == len(paths)
