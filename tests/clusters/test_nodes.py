"""Studies on a multi-node Ray cluster whose workers can see neither the data nor the run folder."""

import itertools
import json
import shutil
from pathlib import Path

from tests.clusters.loopback_cluster import ADDRESS, LoopbackCluster, kill_tree
from tests.cohorts import LINEAR_RECIPE, linear_study, nestfold, records, start_nestfold, study_file, table, wait_for
from tests.faults import RESULTS

EXAMPLES = Path(__file__).parents[2] / "examples"

# Logical GPUs have no memory, so a node plays a card of 10 GB, and the recipe notes the share that each fit was given.
PLAYED_CARD = """\
import dataclasses, importlib.machinery, sys

class Finder:
    def find_spec(name, path, target=None):
        if name != "trainables.devices.hardware":
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        def run(module, real_run=spec.loader.exec_module):
            real_run(module)
            real = module.describe
            module.describe = lambda: dataclasses.replace(real(), gpu_bytes=10**10, gpu_fault=None)
        spec.loader.exec_module = run
        return spec

sys.meta_path.insert(0, Finder)
"""
ON_A_PLAYED_CARD = """\
import json, os, time, torch
from torch import nn

def linear(classes, log: str = "", gigabytes: float = 1.0):
    import ray
    from trainables.devices import hardware
    [bundle] = ray.util.get_current_placement_group().bundle_specs
    hardware.peak_gpu_bytes = lambda: int(gigabytes * 1e9)
    started = time.time()
    time.sleep(0.3)
    with open(log, "a") as file:
        print(json.dumps([gigabytes, bundle["GPU"], started, time.time()]), file=file)
    if gigabytes > 10 * bundle["GPU"]:
        raise torch.OutOfMemoryError("played")
    return nn.Sequential(nn.AdaptiveAvgPool3d(4), nn.Flatten(), nn.Linear(64, classes))
"""


def test_nodes_come_and_go_and_the_results_are_one_machines(tmp_path):
    linear_study(tmp_path)
    shutil.copy(EXAMPLES / "my_recipe.py", tmp_path)
    (tmp_path / "start.bin").write_bytes(b"weights")
    reads_weights = "weights: str = '', pretrained_file=None):\n    assert pretrained_file.read_bytes() == b'weights'"
    (tmp_path / "beside.py").write_text(LINEAR_RECIPE.replace("0.0):", f"0.0, {reads_weights}"))
    (tmp_path / "own.py").write_text("from beside import linear")
    searched = {"epochs": 3, "lr": {"log": [1e-3, 1e-1]}}
    methods = {
        "linear": {"recipe": "own.py:linear", "nap": 0.2, "weights": "start.bin", **searched},
        "mine": {"recipe": "my_recipe.py:Focal", **searched},
    }
    study, run = study_file(tmp_path, methods, folds={"outer": 3}, search={"candidates": 4}), tmp_path / "run"
    nestfold("run", study, "--out", tmp_path / "alone")

    with LoopbackCluster(hidden=tmp_path) as cluster:
        driver = start_nestfold(
            "run", study, "--out", run, "--address", ADDRESS, prefix=cluster.prefix, env=cluster.env
        )
        assert any("no worker node yet" in line for line in driver.stdout)
        doomed = cluster.add_node()
        cluster.add_node()
        wait_for(lambda: len(records(run)) >= 5, driver)
        finished = records(run)
        kill_tree(doomed.pid)
        cluster.add_node()
        output = driver.communicate(timeout=400)[0]
    assert driver.returncode == 0, output
    assert finished.items() <= records(run).items()
    for name in RESULTS:
        assert table(run, name).equals(table(tmp_path / "alone", name)), name


def test_fits_share_a_card_get_more_when_they_need_it_and_strange_nodes_are_refused(tmp_path):
    folder, log = tmp_path / "hidden", tmp_path / "log"
    linear_study(folder, ON_A_PLAYED_CARD)

    def run(gigabytes, expect=0, **sections):
        method = {"recipe": "own.py:linear", "epochs": 1, "log": str(log), "gigabytes": gigabytes}
        study = study_file(folder, {"played": {**method, **sections.pop("settings", {})}}, **sections)
        joined = {"prefix": cluster.prefix, "env": cluster.env}
        said = nestfold("run", study, "--out", folder / "run", "--address", ADDRESS, expect=expect, **joined).stderr
        return said, [entry[1:] for entry in map(json.loads, log.read_text().splitlines()) if entry[0] == gigabytes]

    with LoopbackCluster(hidden=folder) as cluster:
        (tmp_path / "sitecustomize.py").write_text(PLAYED_CARD)
        cluster.add_node(cpus=2, gpus=1, PYTHONPATH=str(tmp_path))
        _, fits = run(2.0, settings={"lr": {"log": [1e-3, 1e-1]}}, search={"candidates": 3})
        shares = [share for share, _, _ in fits]
        assert shares[0] == 1 and set(shares[1:]) == {0.5}, "2 GB, headroom and a CUDA context need half the card"
        assert any(a[2] > b[1] for a, b in itertools.pairwise(fits[1:])), "two fits ran at once"

        said, fits = run(7.0, resources={"gpus_per_fit": 0.5}, folds={"outer": 2}, settings={"batch_size": 24})
        assert "ran out of GPU memory" in said and [share for share, _, _ in fits][-2:] == [1, 1]
        assert {json.loads(one)["batch_size"] for one in table(folder / "run", "fits")["settings"]} == {24}

        other = tmp_path / "other" / "nestfold-0.0.1.dist-info"
        other.mkdir(parents=True)
        (other / "METADATA").write_text("Metadata-Version: 2.1\nName: nestfold\nVersion: 0.0.1\n")
        cluster.add_node(PYTHONPATH=str(other.parent))
        said, fits = run(3.0, expect=2)
        assert "at 127.0.0.1 has nestfold 0.0.1" in said and not fits
