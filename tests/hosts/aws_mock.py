"""Ray's own AWS launcher, run against moto's in-process mock. test_aws.py runs it where there is no network.

It follows docs/aws.md, and writes what the mock account then holds to the file that its argument names.
"""

import ast
import copy
import json
import sys
from pathlib import Path

import boto3
import yaml
from moto import mock_aws
from ray.autoscaler._private.aws.node_provider import AWSNodeProvider
from ray.autoscaler._private.util import prepare_config

ROOT = Path(__file__).parents[2]
SSH_FROM = "203.0.113.7/32"


def create_access(region):
    stacks = boto3.client("cloudformation", region)
    stacks.create_stack(
        StackName="nestfold",
        TemplateBody=(ROOT / "examples/clusters/aws-access.yaml").read_text(),
        Parameters=[{"ParameterKey": "SshFrom", "ParameterValue": SSH_FROM}],
        Capabilities=["CAPABILITY_NAMED_IAM"],
    )
    [output] = stacks.describe_stacks(StackName="nestfold")["Stacks"][0]["Outputs"]
    return output["OutputValue"]


def launch(provider, config, node_type, kind):
    node_config = copy.deepcopy(config["available_node_types"][node_type]["node_config"])
    [node] = provider.create_node(node_config, {"ray-node-type": kind}, 1)
    return node


def calls_of_the_head(config):
    """A worker's life, as the head's autoscaler leads it."""
    head, calls = AWSNodeProvider(config["provider"], config["cluster_name"]), []

    def record(params, model, **_):
        calls.append([f"ec2:{model.name}", copy.deepcopy(params)])

    for resource in (head.ec2, head.ec2_fail_fast):
        resource.meta.client.meta.events.register("before-parameter-build", record)
    worker = launch(head, config, "gpu", "worker")
    head.non_terminated_nodes({})
    head.internal_ip(worker)
    head.set_node_tags(worker, {"ray-node-status": "up-to-date"})
    head.terminate_nodes([worker])
    return copy.deepcopy(calls)


def account(text):
    config = AWSNodeProvider.bootstrap_config(prepare_config(yaml.safe_load(text)))
    launch(AWSNodeProvider(config["provider"], config["cluster_name"]), config, "head", "head")
    calls = calls_of_the_head(config)
    ec2, iam = boto3.resource("ec2", config["provider"]["region"]), boto3.resource("iam")
    nodes = {}
    for node in ec2.instances.all():
        roles = []
        if node.iam_instance_profile:
            roles = iam.InstanceProfile(node.iam_instance_profile["Arn"].split("/")[-1]).roles
        # moto keeps a template's policy as the text of a Python dict.
        policies = [ast.literal_eval(policy.policy_document) for role in roles for policy in role.policies.all()]
        tags = {tag["Key"]: tag["Value"] for tag in node.tags}
        nodes[tags["ray-node-type"]] = {
            "tags": tags,
            "groups": [group["GroupId"] for group in node.security_groups],
            "managed_policies": [policy.arn for role in roles for policy in role.attached_policies.all()],
            "statements": [one for policy in policies for one in policy["Statement"]],
        }
    groups = {group.id: group.ip_permissions for group in ec2.security_groups.all()}
    return {"nodes": nodes, "groups": groups, "head_calls": calls}


@mock_aws
def main(out):
    text = (ROOT / "cluster.yaml").read_text()
    region = yaml.safe_load(text)["provider"]["region"]
    image = boto3.client("ec2", region).describe_images()["Images"][0]["ImageId"]
    text = text.replace("&image SET-ME", f"&image {image}")
    group = create_access(region)
    try:
        AWSNodeProvider.bootstrap_config(prepare_config(yaml.safe_load(text)))
        refused = False
    except AssertionError:  # how Ray's launcher stops
        refused = True
    seen = account(text.replace("&group SET-ME", f"&group {group}"))
    out.write_text(json.dumps({**seen, "refused_without_group": refused, "ssh_from": SSH_FROM}))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
