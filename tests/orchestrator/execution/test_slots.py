import pytest

from data_prep.errors import InputError
from orchestrator.execution.slots import Capacity, Claim, Slots
from orchestrator.study.schema import Resources

HEAD, CPU_NODE, GPU_NODE = Claim(0, 0), Claim(8, 0), Claim(8, 1)
CARD = 16 * 2**30


def capacity(nodes, launchable=()):
    return Capacity({str(number): node for number, node in enumerate(nodes)}, launchable, 3 if launchable else 0)


def slots_of(nodes, launchable=(), workers=None, **resources):
    slots = Slots(Resources(**resources), workers)
    slots.note_capacity(capacity(nodes, launchable))
    return slots


def admitted(slots, claim):
    return next(count for count in range(1000) if not slots.admits(claim, [claim] * count))


def test_slots_follow_the_cluster_from_no_workers_up_and_down():
    slots = slots_of([HEAD], cpus_per_fit=3)
    for nodes, expected in ((1, 2), (3, 6), (1, 2), (0, 0)):
        slots.note_capacity(capacity([HEAD, *[CPU_NODE] * nodes]))
        assert admitted(slots, slots.claim("m")) == expected


def test_an_autoscaler_is_asked_for_gpus_that_are_not_there_yet():
    slots = slots_of([HEAD], [GPU_NODE])
    assert slots.claim("m") == Claim(1, 1)
    assert (admitted(slots, slots.claim("m")), slots.count(slots.claim("m"))) == (3, 0)
    assert admitted(slots_of([HEAD], [GPU_NODE], workers=1), Claim(1, 1)) == 1


@pytest.mark.parametrize("resources", [{"gpus_per_fit": 1}, {"cpus_per_fit": 9}])
def test_what_no_node_can_ever_give_is_refused(resources):
    with pytest.raises(InputError, match="no node has or will have"):
        slots_of([HEAD], [CPU_NODE], **resources)


def test_a_share_follows_the_largest_fit_measured_and_doubles_to_one_card():
    slots = slots_of([GPU_NODE, GPU_NODE])
    for gigabytes, share, at_once in ((1, 0.125, 16), (2.5, 0.25, 8), (1, 0.25, 8)):
        slots.measured("m", gigabytes * 2**30, CARD)
        assert (slots.claim("m").gpus, admitted(slots, slots.claim("m"))) == (share, at_once)
    assert slots.claim("unmeasured").gpus == 1
    assert [slots.enlarge("m", slots.claim("m"), gpu=True) for _ in range(3)] == [True, True, False]


def test_fits_without_a_gpu_use_the_cpus_that_a_cards_fit_leaves():
    slots = slots_of([GPU_NODE])
    network, linear = slots.claim("m"), slots.claim("t", cpu_only=True)
    assert slots.admits(linear, [network, *[linear] * 6]) and not slots.admits(linear, [network, *[linear] * 7])
    assert slots.admits(network, [linear] * 7) and not slots.admits(network, [network, linear])


def test_a_share_that_the_user_set_is_not_measured_away():
    slots = slots_of([GPU_NODE], gpus_per_fit=0.3)
    slots.measured("m", 1, CARD)
    assert (slots.claim("m").gpus, admitted(slots, slots.claim("m"))) == (0.3, 3)
    assert slots_of([GPU_NODE], gpus_per_fit=0).claim("m") == Claim(1, 0)


def test_a_lab_whose_machines_are_still_starting_is_not_refused():
    slots = Slots(Resources(gpus_per_fit=1), None)
    slots.note_capacity(Capacity({"head": CPU_NODE}, unknown_nodes_due=True))
    with pytest.raises(InputError, match="1 CPU and 1 GPU, which no node has"):
        slots.note_capacity(Capacity({"head": CPU_NODE, "worker": CPU_NODE}))
