"""What Ray's launcher makes of cluster.yaml and aws-access.yaml in a mock AWS account. No cloud is reached."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.hosts.needs import need

NO_NETWORK = ["unshare", "--user", "--map-root-user", "--net"]
MOCK_ONLY = {"AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": "dummy", "AWS_EC2_METADATA_DISABLED": "true"}


@pytest.fixture(scope="module")
def account(tmp_path_factory):
    need(["unshare"], [*NO_NETWORK, "true"])
    home = tmp_path_factory.mktemp("aws")
    command = [*NO_NETWORK, sys.executable, Path(__file__).with_name("aws_mock.py"), home / "account.json"]
    environment = {**MOCK_ONLY, "HOME": home, "PATH": "/usr/bin:/bin"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=500)
    assert done.returncode == 0, done.stderr
    return {**json.loads((home / "account.json").read_text()), "said": done.stderr}


def listed(value):
    return value if isinstance(value, list) else [value]


def test_a_launch_is_refused_until_the_user_names_a_security_group(account):
    assert account["refused_without_group"] and "Failed to detect a security group" in account["said"]


@pytest.mark.parametrize("kind", ["head", "worker"])
def test_a_node_admits_the_other_nodes_and_the_users_ssh_alone(account, kind):
    [group] = account["nodes"][kind]["groups"]
    admitted = {
        (rule["IpProtocol"], rule.get("FromPort"), rule.get("ToPort"), source[key])
        for rule in account["groups"][group]
        for sources, key in {"IpRanges": "CidrIp", "Ipv6Ranges": "CidrIpv6", "UserIdGroupPairs": "GroupId"}.items()
        for source in rule.get(sources, [])
    }
    assert admitted == {("tcp", 22, 22, account["ssh_from"]), ("-1", None, None, group)}


def test_the_head_may_make_the_calls_that_ray_makes_and_a_worker_none(account):
    head, worker = account["nodes"]["head"], account["nodes"]["worker"]
    allowed = {action for statement in head["statements"] for action in listed(statement["Action"])}
    # AWS makes the last one for the head, at an account's first spot request.
    assert allowed == {action for action, _ in account["head_calls"]} | {"iam:CreateServiceLinkedRole"}
    assert head["managed_policies"] == worker["managed_policies"] == worker["statements"] == []


def test_the_heads_rights_over_machines_hang_on_the_tag_that_ray_gives_its_own(account):
    """The mock does not enforce a policy's conditions, so they are compared with what Ray sent."""
    tags = account["nodes"]["worker"]["tags"]
    true_of_a_worker = {
        f"aws:{kind}Tag/{key}": value for kind in ("Request", "Resource") for key, value in tags.items()
    }
    true_of_a_worker["ec2:CreateAction"] = "RunInstances"
    over_machines = [one for one in account["nodes"]["head"]["statements"] if ":instance/" in str(one["Resource"])]
    assert {action for one in over_machines for action in listed(one["Action"])} == {
        "ec2:RunInstances",
        "ec2:CreateTags",
        "ec2:TerminateInstances",
    }
    for statement in over_machines:
        [condition] = statement["Condition"]["StringEquals"].items()
        assert condition in true_of_a_worker.items()
    unlimited = [one["Action"] for one in account["nodes"]["head"]["statements"] if "*" in listed(one["Resource"])]
    assert unlimited == ["ec2:DescribeInstances"]
