"""Kills workers or the driver at seeded moments: `python -m tests.faults [MOMENTS] [SEED]`."""

import itertools
import random
import signal
import sys
import tempfile
import time
from pathlib import Path

import psutil

from tests.cohorts import linear_study, nestfold, records, start_nestfold, table, wait_for

RESULTS = ("predictions", "inner_predictions", "search", "curves")


def workers_of(driver):
    found = []
    for process in psutil.Process(driver.pid).children(recursive=True):
        try:
            found += [process] * "".join(process.cmdline()).startswith("ray::FitTrial")
        except psutil.Error:
            continue
    return found


def run_with_faults(study, run, calm, moments, seed):
    """Each moment is a count of finished fits and a delay. Returns who was killed."""
    generator, total = random.Random(seed), len(records(calm))
    victims = [("worker", "driver")[number % 2] for number in range(moments)]
    generator.shuffle(victims)
    signals = itertools.cycle([signal.SIGTERM, signal.SIGKILL])  # a job's time limit, and a lost node
    finished, driver, orphans = {}, start_nestfold("run", study, "--out", run, "--workers", 2), []
    for count, victim in zip(sorted(generator.sample(range(1, total * 3 // 4), moments)), victims, strict=True):
        wait_for(lambda count=count, driver=driver: len(records(run)) >= count and workers_of(driver), driver)
        time.sleep(generator.uniform(0, 0.2))
        if victim == "worker":
            wait_for(lambda driver=driver: workers_of(driver), driver)
            generator.choice(workers_of(driver)).send_signal(next(signals))
        else:
            orphans += psutil.Process(driver.pid).children(recursive=True)
            driver.kill()
            driver.wait()
            assert nestfold("status", run, expect=1).stdout.startswith("incomplete")
            driver = start_nestfold("run", study, "--out", run, "--workers", 2)
        finished = {**records(run), **finished}
    output = driver.communicate()[0]
    for orphan in filter(psutil.Process.is_running, orphans):
        orphan.kill()
    assert driver.returncode == 0, output
    assert finished.items() <= records(run).items(), "a finished fit was lost or repeated"
    assert records(run).keys() == records(calm).keys()
    for name in RESULTS:
        assert table(run, name).equals(table(calm, name)), name
    return victims


if __name__ == "__main__":
    moments, seed = (int(number) for number in [*sys.argv[1:], *["30", "0"][len(sys.argv) - 1 :]])
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        study = linear_study(folder, candidates=12, folds={"outer": 5}, nap=0.1)
        nestfold("run", study, "--out", folder / "calm")
        killed = run_with_faults(study, folder / "faulty", folder / "calm", moments, seed)
        print(
            f"{killed.count('worker')} workers and {killed.count('driver')} drivers killed over "
            f"{len(records(folder / 'calm'))} fits: the same predictions, and no finished fit lost or repeated."
        )
