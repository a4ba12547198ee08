"""Studies on Ray's real autoscaler."""

import pytest

from tests.clusters.autoscaling import AutoscaledCluster, run_from_no_workers_and_back
from tests.cohorts import LINEAR_RECIPE, linear_study, nestfold, study_file

# On the cluster, fits dawdle until the test has seen three nodes at work.
DAWDLING = LINEAR_RECIPE.replace("time.sleep(nap)", "time.sleep(3 * os.path.exists({flag!r}))") + "import os\n"


def test_a_study_grows_the_cluster_survives_a_lost_node_and_lets_the_rest_go(tmp_path):
    flag, run, shown = tmp_path / "dawdle", tmp_path / "run", []
    study = linear_study(tmp_path, DAWDLING.format(flag=str(flag)), candidates=6)
    nestfold("run", study, "--out", tmp_path / "alone")
    flag.touch()

    def while_busy():
        shown.append(nestfold("status", run, expect=1).stdout)
        flag.unlink()

    said, most = run_from_no_workers_and_back(study, run, tmp_path / "alone", 3, while_busy)
    assert most == 3
    assert "no worker node yet" in said and "1 CPU and 1 GPU" in said and "Fits run on " in said
    assert "cannot be used, so its fits train on the CPU" in said, "logical GPUs are ones that torch cannot use"
    assert " nodes, " in shown[0] and " slots busy on " in shown[0] and "\n  linear: " in shown[0]


@pytest.mark.long
def test_a_node_that_never_comes_is_an_error_with_the_providers_reason(tmp_path):
    linear_study(tmp_path)
    study = study_file(tmp_path, {"linear": {"recipe": "own.py:linear"}}, resources={"wait_minutes": 0.12})
    with AutoscaledCluster(3, provider="tests.clusters.autoscaling.NoCapacity") as cluster:
        driver = cluster.start_run(study, tmp_path / "run")
        said = driver.communicate(timeout=200)[0]
    assert driver.returncode == 1 and "Traceback" not in said, said
    assert "No node with 1 CPU and 1 GPU came" in said and "could not start a node of type gpu" in said
    assert "InsufficientInstanceCapacity" in said
