"""How the numbers were computed, in words."""

from orchestrator.evaluation.cases import Cases, Results


def statistics_text(results: Results) -> str:
    cases = results.cases
    within = " within each fold" if len(cases.folds) > cases.repeats else ""
    joined = ", with patients who share near copies drawn together" if cases.unit_count < cases.patient_count else ""
    sentences = [
        "AUPRC is average precision; accuracy and F1 use the largest raw probability.",
        *_combining(cases),
        "95% intervals are Wilson intervals at the effective sample size given by "
        f"{results.settings.resamples:,} bootstrap resamples of patients{within}{joined}; that of balanced accuracy "
        "combines those of the classes (MOVER). They are conditional on the fitted models.",
    ]
    others = [arm for arm in results.arms if arm.method != results.baseline]
    paired = any(results.arm(results.baseline, arm.fraction) for arm in others)
    return " ".join(sentences + ([_comparing(results)] if paired else []))


def _combining(cases: Cases) -> list[str]:
    folds = (
        "AUROC is the mean over the outer folds, weighted by their patients. AUPRC comes from the folds' common ROC "
        "curve, for which samples were ranked within their own fold. Other scores pool the folds' predictions."
    )
    repeats = f"Scores are means over the {cases.repeats} {'models' if cases.shared_test_set else 'repeats'}."
    return [folds] * (len(cases.folds) > cases.repeats) + [repeats] * (cases.repeats > 1)


def _comparing(results: Results) -> str:
    start = f"Methods were compared with “{results.baseline}” by"
    if not results.cases.retrained:
        return (
            f"{start} the paired bootstrap interval of their difference, and were not tested, as each was trained once."
        )
    fits = "models" if results.cases.shared_test_set else "folds"
    holm = " Verdicts use Holm's adjustment within each metric and label fraction." if len(results.methods) > 2 else ""
    return (
        f"{start} a two-sided t-test that allows for retraining: its variance is that of the paired bootstrap plus "
        f"that of the mean difference over the {fits}, with Satterthwaite's degrees of freedom.{holm}"
    )
