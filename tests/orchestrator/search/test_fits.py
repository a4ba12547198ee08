from orchestrator.search.fits import FitMaker
from orchestrator.search.folds import plan_folds
from tests.orchestrator.plans import SAMPLES, cohort_of, study_of


def test_a_key_follows_all_that_decides_a_fit_and_no_held_out_label():
    split = plan_folds(SAMPLES, study_of())[0].outer_split(0, 1.0)
    trained, held_out = split.train[0], split.held_out["0"][0]

    def fit(label=None, pixels=None, lesion=None, lr=1e-3, budget=1.0, precision="float32", seed=0):
        cohort = cohort_of(SAMPLES.copy())
        if label is not None:
            cohort.samples.loc[label, "label"] = "b" if cohort.samples["label"][label] == "a" else "a"
        if pixels is not None:
            cohort.pixel_hashes[pixels] = "edited"
        if lesion is not None:
            cohort.lesions[lesion] = [[1, 1, 2, 2]]
        return FitMaker(study_of(seed=seed), cohort, precision).fit("m", {"lr": lr}, budget, 1.0, split, keep=True)

    changes = [{"label": trained}, {"pixels": trained}, {"lesion": trained}, {"pixels": held_out}, {"lr": 1e-2}]
    changes += [{"budget": 0.5}, {"precision": "bfloat16"}]
    assert len({fit(**change).key for change in [{}, *changes, {"seed": 1}]}) == len(changes) + 2
    assert {fit(**change).request.seed for change in changes} == {fit().request.seed} != {fit(seed=1).request.seed}
    assert fit(label=held_out).key == fit(lesion=held_out).key == fit().key
    assert fit(lesion=held_out).request.lesions == [[]] * len(split.train)
