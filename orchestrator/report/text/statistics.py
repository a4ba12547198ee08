"""How the numbers were computed, in words."""

from orchestrator.evaluation.cases import Results


def statistics_text(results: Results) -> str:
    draws, several = f"{results.settings.resamples:,}", len(results.cases.folds) > 1
    text = "Scores are means over the outer folds. " if several else ""
    text += (
        f"95% intervals are Wilson intervals at the effective sample size given by {draws} bootstrap resamples of "
        f"patients{' within each fold' if several else ''}, and are conditional on the fitted models. AUPRC is average "
        "precision; accuracy and F1 use the largest raw probability."
    )
    if len(results.methods) > 1:
        text += f" Methods were compared with “{results.baseline}” by "
        if results.test_to_train is not None:
            text += "the Nadeau-Bengio corrected t-test, with Holm's adjustment for each metric and fraction, and by "
        text += f"a paired permutation test ({draws} draws) that swaps whole patients."
    return text
