"""What the held-out curves say of each network's training, and what to change."""

import pandas as pd

from orchestrator.evaluation.cases import Results
from orchestrator.evaluation.curves.training import Verdict
from orchestrator.report.content import Section, Table
from orchestrator.report.tables.cells import Row, show
from orchestrator.report.wording import at_fraction, metric_name, number

FINDINGS: dict[Verdict, str] = {
    "still improving": "“{method}” was still improving at its last epoch: its {metric} on the inner folds rose by "
    "{score} from epoch {first} to epoch {last}.",
    "overfitted": "“{method}” overfitted: from epoch {first} to epoch {last} its training loss fell, and so did its "
    "{metric} on the inner folds, by {score}.",
    "underfitted": "“{method}” underfitted: its training loss hardly fell, and its loss on the inner folds was about "
    "that of a guess.",
    "overconfident": "“{method}” grew overconfident: its loss on the inner folds rose by {loss} from epoch {first} to "
    "epoch {last}, with no clear fall in its {metric}.",
}
ADVICE: dict[Verdict, str] = {
    "still improving": "Double the epochs.",
    "overfitted": "Try fewer epochs, more augmentation (augment, symmetries), or a smaller or frozen network.",
    "underfitted": "Try more epochs, another lr, or pretrained weights. Check on the QC page that the samples show "
    "what decides the label.",
    "overconfident": "Use its calibrated probabilities. Fewer epochs may score as well.",
    "no clear trend": "Nothing that these curves show.",
}


def training(results: Results, values: pd.DataFrame) -> Table:
    metric = metric_name(results.metric)

    def cells(row: Row) -> dict[str, str]:
        return {
            "Finding": row["verdict"],
            "Epochs": f"{row['from_epoch']} to {row['last_epoch']}",
            f"Change in {metric}": number(row["score_change"], "+"),
            "Change in loss": number(row["held_out_loss_change"], "+"),
            "What to change": ADVICE[row["verdict"]],
        }

    findings = [
        FINDINGS[row["verdict"]].format(
            method=row["method"],
            metric=metric,
            first=row["from_epoch"],
            last=row["last_epoch"],
            score=number(abs(row["score_change"])),
            loss=number(row["held_out_loss_change"]),
        )
        for row in values.to_dict("records")
        if row["verdict"] in FINDINGS
    ]
    caption = (
        "How the chosen settings' score and cross-entropy on the inner folds changed late in training. A change is "
        f"named only where it is large against the spread between inner folds.{at_fraction(results)}"
    )
    shown = show(values, ["method"], cells)
    return Table(Section.TRAINING, "Length of training", caption, shown, finding=" ".join(findings))
