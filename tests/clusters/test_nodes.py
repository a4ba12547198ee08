"""Studies on a multi-node Ray cluster whose workers can see neither the data nor the run folder."""

import itertools
import json
import shutil
import subprocess
import sys

import pytest

from tests.clusters.loopback_cluster import ADDRESS, LoopbackCluster
from tests.cohorts import linear_study, nestfold, start_nestfold, study_file, table
from tests.in_process import command, without_ray_or_figures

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

def linear(classes, log: str = "", gigabytes: float = 1.0,
           weights: str = "", atlas: str = "", pretrained_file=None):
    assert open(atlas, "rb").read() == b"atlas"
    assert pretrained_file.read_bytes() == b"weights"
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
FROZEN = """\
from torch import nn
from trainables.contract.linear import LinearRecipe

class Frozen(LinearRecipe):
    def encoder(self, task):
        return nn.Sequential(nn.AdaptiveAvgPool3d(4), nn.Flatten())
"""
ONLOOKER = """\
import sys, ray
from orchestrator.execution import cluster
ray.init(address=sys.argv[1], log_to_driver=False)
seen = cluster.Cluster(joined=True)
for _ in sys.stdin:
    print(seen.capacity().other_drivers, flush=True)
cluster.ANSWER_SECONDS = 0
cluster.Cluster(joined=True)
"""


@pytest.mark.long
def test_a_late_node_is_sent_all_it_needs_its_card_is_shared_and_a_strange_one_is_refused(tmp_path):
    folder, log = tmp_path / "hidden", tmp_path / "log"
    linear_study(folder, "from beside import linear")
    (folder / "beside.py").write_text(ON_A_PLAYED_CARD)
    (folder / "start.bin").write_bytes(b"weights")
    (folder / "atlas.npy").write_bytes(b"atlas")
    (tmp_path / "sitecustomize.py").write_text(PLAYED_CARD)

    def start(gigabytes, settings, **sections):
        method = {"recipe": "own.py:linear", "epochs": 1, "log": str(log), "gigabytes": gigabytes}
        files = {"weights": "start.bin", "atlas": str(folder / "atlas.npy")}
        study = study_file(folder, {"played": {**method, **files, **settings}}, **sections)
        return start_nestfold("run", study, "--out", folder / "run", "--address", ADDRESS, **joined)

    def fits_of(gigabytes):
        return [entry[1:] for entry in map(json.loads, log.read_text().splitlines()) if entry[0] == gigabytes]

    def finish(driver, expect=0):
        said = driver.communicate(timeout=400)[0]
        assert driver.returncode == expect, said
        return said

    with LoopbackCluster(hidden=folder) as cluster:
        joined = {"prefix": cluster.prefix, "env": cluster.env}
        driver = start(2.0, {"lr": {"log": [1e-3, 1e-1]}}, search={"candidates": 3}, folds={"outer": 3})
        assert any("no worker node yet" in line for line in driver.stdout)
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        looking = [*cluster.prefix, sys.executable, "-c", ONLOOKER, ADDRESS]
        onlooker = subprocess.Popen(looking, env=cluster.env, text=True, **pipes)
        print(file=onlooker.stdin, flush=True)
        assert next(line for line in onlooker.stdout if line.istitle()) == "True\n", "a waiting study is another driver"
        cluster.add_node(cpus=2, gpus=1, PYTHONPATH=str(tmp_path))
        finish(driver)
        fits = fits_of(2.0)
        shares = [share for share, _, _ in fits]
        assert shares[0] == 1 and set(shares[1:]) == {0.5}, "2 GB, headroom and a CUDA context need half the card"
        assert any(a[2] > b[1] for a, b in itertools.pairwise(fits[1:])), "two fits ran at once"

        seen, error = onlooker.communicate("\n", timeout=100)
        assert seen.endswith("False\n") and "head started no worker" in error, "a finished one is not"

        nestfold("finalize", folder / "run", "--out", folder / "model", "--address", ADDRESS, **joined)
        assert len(fits_of(2.0)) > len(fits) and (folder / "model/model.json").exists()

        said = finish(start(7.0, {"batch_size": 24}, resources={"gpus_per_fit": 0.5}, folds={"outer": 2}))
        assert "ran out of GPU memory" in said and [share for share, _, _ in fits_of(7.0)][-2:] == [1, 1]
        assert {json.loads(one)["batch_size"] for one in table(folder / "run", "fits")["settings"]} == {24}

        (folder / "frozen.py").write_text(FROZEN)
        study = study_file(folder, {"frozen": {"recipe": "frozen.py:Frozen"}}, folds={"outer": 3})
        nestfold("run", study, "--out", folder / "sent", "--address", ADDRESS, **joined)
        assert len(list(folder.glob(".nestfold-cache/features/*/*.npz"))) == 72
        shutil.rmtree(folder / ".nestfold-cache")
        with without_ray_or_figures():
            command("run", study, "--out", folder / "here")
        sent, here = (table(folder / name, "predictions")["p_ill"].astype(float) for name in ("sent", "here"))
        assert len(sent) == 72 and list(sent) == pytest.approx(list(here), abs=1e-6)

        other = tmp_path / "other" / "nestfold-0.0.1.dist-info"
        other.mkdir(parents=True)
        (other / "METADATA").write_text("Metadata-Version: 2.1\nName: nestfold\nVersion: 0.0.1\n")
        cluster.add_node(PYTHONPATH=str(other.parent))
        assert "at 127.0.0.1 has nestfold 0.0.1" in finish(start(3.0, {}), expect=2) and not fits_of(3.0)
