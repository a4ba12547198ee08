"""The ensemble's rule against simpler ones, on simulated members: `python -m benchmarks.ensemble`."""

import numpy as np

from orchestrator.evaluation.statistics.metrics import score
from orchestrator.evaluation.statistics.stacking import blend, fit_blend
from tests.orchestrator.evaluation.members import COMPLEMENTARY, DUPLICATED, STRONG_AND_WEAK, USELESS, simulated

MEMBERS = {
    "one good, four useless": USELESS,
    "a good one, and a weaker, overconfident one that agrees with it": STRONG_AND_WEAK,
    "a good but timid one, and three copies of a weak one": DUPLICATED,
    "three independent ones, on different scales": COMPLEMENTARY,
}
INNER_PATIENTS = (48, 800)  # of cohorts of 60 and 1,000, in five folds
COHORTS = 100


def main() -> None:
    print("| members | inner patients | plain mean | best on inner folds | ensemble |\n|---|---|---|---|---|")
    for name, members in MEMBERS.items():
        generator = np.random.default_rng(0)
        truth, tested, _ = simulated(generator, members, 4000)
        alone = [score("auroc", truth, one, 0) for one in tested]
        for patients in INNER_PATIENTS:
            chosen, blended = [], []
            for _ in range(COHORTS):
                labels, inner, folds = simulated(generator, members, patients)
                chosen.append(alone[np.argmax([score("auroc", labels, one, 0) for one in inner])])
                blended.append(score("auroc", truth, blend(fit_blend(labels, inner, folds, "auroc"), tested), 0))
            scores = score("auroc", truth, tested.mean(axis=0), 0), np.mean(chosen), np.mean(blended)
            print(f"| {name} | {patients} |", *(f"{one - max(alone):+z.3f} |" for one in scores))


if __name__ == "__main__":
    main()
