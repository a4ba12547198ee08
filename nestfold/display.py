"""What the commands show in a terminal or a log."""

import math
import time
from typing import TYPE_CHECKING, Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TextColumn

from orchestrator.observer import Observer
from orchestrator.run_folder import duration

if TYPE_CHECKING:
    from orchestrator.report.build import Report

LOG_LINE_SECONDS = 15
HEADLINE_METRICS = {"auroc": "AUROC", "auprc": "AUPRC", "accuracy": "accuracy", "f1_weighted": "weighted F1"}


class Display(Observer):
    """Progress goes to standard error: a bar in a terminal, and a line now and then in a log."""

    def __init__(self) -> None:
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
        self._bar: tuple[Progress, TaskID] | None = None
        self._logged = (-math.inf, "")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._clear()

    def tell(self, message: str) -> None:
        self._console.print(message)

    def preparing(self, done: int, total: int) -> None:
        self._show(f"Prepared {done} of {total} scans", done, total)

    def fitting(self, done: int, total: int, seconds_left: float | None) -> None:
        left = f", about {duration(seconds_left)} left" if seconds_left else ""
        self._show(f"{done} fits done" if done == total else f"{done} of at most {total} fits done{left}", done, total)

    def _show(self, text: str, done: int, total: int) -> None:
        if done == total:
            self._clear()
        elif self._console.is_terminal:
            if self._bar is None:
                bar = Progress(BarColumn(), TextColumn("{task.description}"), console=self._console, transient=True)
                self._bar = bar, bar.add_task(text)
                bar.start()
            self._bar[0].update(self._bar[1], description=text, completed=done, total=total)
            return
        when, last = self._logged
        if text != last and (done == total or time.monotonic() - when >= LOG_LINE_SECONDS):
            self._logged = (-math.inf if done == total else time.monotonic(), text)
            self.tell(text)

    def _clear(self) -> None:
        if self._bar:
            self._bar[0].stop()
            self._bar = None


def print_report(report: "Report") -> None:
    summary = report.tables["summary"]
    summary = summary[summary["metric"].isin(HEADLINE_METRICS)]
    if len(summary):
        cells = [
            "undefined" if math.isnan(mean) else f"{mean:.3f}" + ("" if math.isnan(sd) else f" ± {sd:.3f}")
            for mean, sd in zip(summary["mean"], summary["sd"], strict=True)
        ]
        shown = summary.assign(cell=cells, labels=summary["fraction"].map("{:.0%}".format))
        table = shown.pivot_table("cell", ["method", "labels"], "metric", aggfunc="first", sort=False)
        print(table.rename(columns=HEADLINE_METRICS).rename_axis(columns=None).reset_index().to_string(index=False))
        if summary["sd"].notna().any():
            print("(mean ± SD over outer folds)")
    print(f"\n{report.headline}\nReport: {report.html}")
