import pytest

from data_prep.errors import InputError
from orchestrator.study.schema import Study
from tests.orchestrator.plans import study_of

NETWORKS = {name: {"recipe": "contrastive"} for name in "abc"}


def with_ensembles(**members):
    ensembles = {name: {"recipe": "ensemble"} | ({} if of is None else {"of": of}) for name, of in members.items()}
    return study_of(methods=ensembles | NETWORKS)


def test_members_are_all_the_others_by_default_and_an_ensemble_stands_for_its_own():
    study = with_ensembles(every=None, again=None, pair=["c", "a"], nested=["pair", "b", "a"])
    assert study.ensembles == {"every": [*"abc"], "again": [*"abc"], "pair": [*"ac"], "nested": [*"abc"]}
    assert list(study.fitted_methods) == [*"abc"]
    assert Study.model_validate(study.model_dump(mode="json")).methods == study.methods


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"e": ["a", "bb"]}, "unknown method 'bb': did you mean 'b'"),
        ({"e": ["a", "b", "a"]}, "'a' is listed twice"),
        ({"e": ["a", "e"]}, "cannot be its own member, but e contains e"),
        ({"e": ["a", "f"], "f": ["b", "e"]}, "e contains f contains e"),
        ({"e": {"choice": [["a", "b"], ["a", "c"]]}}, "cannot be searched"),
        ({"e": "a, b"}, r"expected a list .* as in of: \[a, b, c\], found 'a, b'"),
        ({"e": ["a"]}, "two or more other methods, found a"),
        ({"e": []}, "two or more other methods, found none"),
    ],
)
def test_wrong_members_are_refused_by_name(members, message):
    with pytest.raises(InputError, match=rf"methods\.e\.of: .*{message}"):
        with_ensembles(**members)
