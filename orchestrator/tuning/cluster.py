"""What a Ray cluster has, and what it may grow to."""

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from data_prep.errors import InputError
from orchestrator import versions
from orchestrator.tuning.slots import Claim


def live_nodes() -> list[Claim]:
    return [_capacity(node["Resources"]) for node in ray.nodes() if node["Alive"]]


def launchable_nodes() -> list[Claim]:
    # Ray has no public call for its autoscaler's node types; its own Data and Train libraries use this one.
    config = ray._private.state.state.get_cluster_config()
    return (
        [_capacity(dict(group.resources)) for group in config.node_group_configs if group.max_count] if config else []
    )


def refuse_other_versions() -> None:
    """Check the nodes that are up. One that joins later is checked by its first trial."""
    ray.cloudpickle.register_pickle_by_value(versions)
    check, expected = ray.remote(num_cpus=0)(versions.mismatch), versions.training_versions()
    answers = [
        check.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=True)).remote(
            expected, node["NodeManagerAddress"]
        )
        for node in ray.nodes()
        if node["Alive"] and node["Resources"].get("CPU")
    ]
    if faults := sorted(set(filter(None, ray.get(answers)))):
        raise InputError("\n".join(faults))


def _capacity(resources: dict[str, float]) -> Claim:
    return Claim(resources.get("CPU", 0), resources.get("GPU", 0))
