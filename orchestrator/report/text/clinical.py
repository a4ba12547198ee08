"""How thresholds, calibration, clinical utility and subgroups were assessed, in words."""

from orchestrator.evaluation.cases import Results
from orchestrator.report.wording import listed, percent


def threshold_aim(results: Results) -> str:
    target = results.settings.target_sensitivity
    return f"for a sensitivity of {percent(target)}" if target else "to maximise sensitivity plus specificity"


def calibration_text(results: Results) -> str:
    if not any(arm.decided for arm in results.arms):
        text = "Probabilities were not calibrated and no threshold was tuned, as there were no inner predictions."
    else:
        where = "" if all(arm.decided for arm in results.arms) else ", for the methods that have them"
        scaling = "temperature" if results.cases.positive is None else "Platt"
        text = f"Probabilities were calibrated by {scaling} scaling"
        text += "" if results.cases.positive is None else f", and a threshold was chosen {threshold_aim(results)},"
        text += f" on inner predictions alone{where}; those results stand beside the raw ones."
    return (
        f"{text} The calibration slope and intercept come from logistic regression of the outcome on the predicted "
        "log-odds (with the slope held at 1 for the intercept), with robust intervals whose unit is the patient."
    )


def utility_text(results: Results) -> str:
    text = "Clinical utility was assessed by decision curves (Vickers and Elkin, 2006), at the cohort's prevalence."
    if results.cases.positive is None:
        return text
    stated = results.settings.prevalence
    at = f"an assumed prevalence of {percent(stated)}" if stated else "the cohort's prevalence"
    return f"Predictive values were computed from sensitivity and specificity, at {at}. {text}"


def subgroups_text(results: Results) -> str:
    if not (named := results.settings.subgroups):
        return ""
    return (
        f"Subgroups by {listed(named)} were exploratory. Each was compared with the largest, with an interval built "
        "from the two groups' own (Zou and Donner, 2008) and no adjustment for the number of comparisons."
    )
