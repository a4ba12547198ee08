"""Each member's weight in its ensemble."""

import pandas as pd

from orchestrator.evaluation.cases import Results
from orchestrator.report.content import Section, Table
from orchestrator.report.tables.cells import Row, leading_rows, show
from orchestrator.report.wording import at_fraction, listed


def ensemble_weights(results: Results, values: pd.DataFrame) -> Table:
    def cells(row: Row) -> dict[str, str]:
        if row["folds"] == 1:
            return {"Weight": f"{row['weight']:.2f}"}
        return {
            "Weight": f"{row['weight']:.2f}\n({row['lowest']:.2f} to {row['highest']:.2f})",
            "Folds that used it": f"{row['folds_used']} of {row['folds']}",
        }

    leading, several = leading_rows(results, values), len(results.cases.folds) > 1
    findings = [
        f"In “{method}”, the {'mean ' * several}weights were "
        + listed([f"{row.weight:.2f} for “{row.member}”" for row in members.itertuples()])
        + "."
        for method, members in leading.groupby("method", sort=False)
    ]
    caption = "Each member's share of the combination, from inner predictions alone"
    caption += ": the mean over the outer folds, with the lowest and the highest. " if several else ". "
    caption += "Members that agree share their weight, so a small one does not mean a poor method."
    shown = show(leading, ["method", "member"], cells)
    return Table(Section.RESULTS, "Ensemble weights", caption + at_fraction(results), shown, finding=" ".join(findings))
