"""What the commands show in a terminal or a log."""

import math
import time
from pathlib import Path
from typing import TYPE_CHECKING, Self

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

from orchestrator.observer import Observer
from orchestrator.progress import Progress, duration

if TYPE_CHECKING:
    from orchestrator.commands.compare import Comparison
    from orchestrator.report.output import Report

LOG_LINE_SECONDS = 15
HEADLINE_METRICS = {"auroc": "AUROC", "auprc": "AUPRC", "accuracy": "accuracy", "f1_weighted": "weighted F1"}


class Display(Observer):
    """Progress goes to standard error: a live panel in a terminal, and a few lines now and then in a log."""

    def __init__(self) -> None:
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
        self._live = Live(console=self._console, transient=True)
        self._logged = (-math.inf, "")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._stop()

    def tell(self, message: str) -> None:
        self._console.print(message)

    def preparing(self, done: int, total: int) -> None:
        if done == total:
            self._finish(f"Prepared {done} of {total} scans")
        else:
            self._show([f"Prepared {done} of {total} scans"], done, total)

    def fitting(self, progress: Progress) -> None:
        done, total = progress.fits_done, progress.fits_planned
        left = f", about {duration(progress.seconds_left)} left" if progress.seconds_left else ""
        if total:
            self._show([f"{done} of at most {total} fits done{left}", *progress.details()], done, total)
        elif progress.waiting:
            self._show([progress.waiting], 0, None)

    def fitted(self, fits: int) -> None:
        self._finish(f"{fits} fits done")

    def _show(self, lines: list[str], done: int, total: int | None) -> None:
        text, (when, last) = "\n  ".join(lines), self._logged
        if self._console.is_terminal:
            wrapped = Text(text, no_wrap=False, overflow="fold")  # the console's soft wrap would cut a panel's lines
            self._live.update(Group(wrapped, ProgressBar(total, done, width=40)))
            self._live.start()
        elif text != last and time.monotonic() - when >= LOG_LINE_SECONDS:
            self._logged = (time.monotonic(), text)
            self.tell(text)

    def _finish(self, line: str) -> None:
        self._stop()
        self._logged = (-math.inf, "")
        self.tell(line)

    def _stop(self) -> None:
        if self._live.is_started:
            self._live.stop()


def print_comparison(comparison: "Comparison", first: Path, second: Path) -> None:
    rows = comparison.table[comparison.table["metric"].isin([*HEADLINE_METRICS, comparison.metric])]
    shown = rows[["method_a", "method_b"]].assign(
        labels=rows["fraction"].map("{:.0%}".format),
        metric=rows["metric"].replace(HEADLINE_METRICS),
        **{name: rows[name] for name in ("difference", "ci_low", "ci_high", "p", "p_holm")},
    )
    print(f"{first} (a) minus {second} (b), on the same {comparison.patients} patients, with 95% intervals:")
    print(shown.to_string(index=False, float_format="{:.3f}".format, na_rep="none"))


def print_report(report: "Report") -> None:
    summary = report.tables["summary"]
    summary = summary[summary["metric"].isin(HEADLINE_METRICS)]
    if len(summary):
        cells = [
            "undefined" if math.isnan(estimate) else f"{estimate:.3f} ({low:.2f}-{high:.2f})"
            for estimate, low, high in summary[["estimate", "ci_low", "ci_high"]].to_numpy()
        ]
        shown = summary.assign(cell=cells, labels=summary["fraction"].map("{:.0%}".format))
        table = shown.pivot_table("cell", ["method", "labels"], "metric", aggfunc="first", sort=False)
        print(table.rename(columns=HEADLINE_METRICS).rename_axis(columns=None).reset_index().to_string(index=False))
        print("(estimate and 95% interval)")
    print(f"\n{report.headline}\nReport: {report.html}")
