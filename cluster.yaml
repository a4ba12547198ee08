# A Ray cluster on AWS: a CPU head, and spot GPU workers that come and go with the work. See docs/aws.md.
# Replace the two SET-ME values, then run `ray up cluster.yaml` from this folder.
cluster_name: nestfold  # the head's rights reach only machines tagged with this name
auth_mode: token
max_workers: 8
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false  # a stopped node would keep its disk, and patient data may have spilled there
auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:  # holds the data and the run folder, so it is not a spot instance
    resources: {CPU: 0}  # runs no fits
    node_config:
      InstanceType: m6i.2xlarge
      # Ubuntu 22.04 or later, with pip and an NVIDIA driver for CUDA 13. Ray's default image is too old for this torch.
      ImageId: &image SET-ME
      # examples/clusters/aws-access.yaml makes these two. Keep both lines: without the first Ray opens SSH to
      # every address, and without the second it gives the head full rights to EC2 and S3.
      SecurityGroupIds: [&group SET-ME]
      IamInstanceProfile: {Name: nestfold-head}
      MetadataOptions: {HttpTokens: required}
      BlockDeviceMappings:
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 300, VolumeType: gp3, Encrypted: true, DeleteOnTermination: true}
  gpu:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 8, GPU: 1}  # a CPU for each of the eight fits that may share the card
    node_config:
      InstanceType: g5.2xlarge
      ImageId: *image
      SecurityGroupIds: [*group]
      InstanceMarketOptions: {MarketType: spot}
      MetadataOptions: {HttpTokens: required}
      BlockDeviceMappings:
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 150, VolumeType: gp3, Encrypted: true, DeleteOnTermination: true}

# Every node gets these, so only the code is listed: no environment, data or runs.
file_mounts:
  ~/nestfold-src/pyproject.toml: pyproject.toml
  ~/nestfold-src/README.md: README.md
  ~/nestfold-src/LICENSE: LICENSE
  ~/nestfold-src/nestfold: nestfold
  ~/nestfold-src/orchestrator: orchestrator
  ~/nestfold-src/trainables: trainables
  ~/nestfold-src/data_prep: data_prep
rsync_exclude: ["**/__pycache__"]

setup_commands:
  - test -x ~/nestfold-uv/bin/uv || python3 -m pip install --target ~/nestfold-uv uv
  # Ray needs the same Python on every node, down to the patch release.
  - test -d ~/nestfold-env || ~/nestfold-uv/bin/uv venv --python 3.11.7 ~/nestfold-env
  - >-
    ~/nestfold-uv/bin/uv pip install --python ~/nestfold-env --reinstall-package nestfold
    'ray[default,tune]==2.61.0' torch==2.14.1 timm==1.0.32 ~/nestfold-src
  - >-
    grep -q nestfold-env ~/.bashrc ||
    echo 'export PATH=~/nestfold-env/bin:$PATH RAY_AUTH_MODE=token' >> ~/.bashrc
head_setup_commands:
  - ~/nestfold-uv/bin/uv pip install --python ~/nestfold-env boto3

# With no report URL, Ray cannot send its makers the notice that usage statistics are off.
head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536; RAY_USAGE_STATS_REPORT_URL=
    ray start --head --port=6379 --autoscaling-config=~/ray_bootstrap_config.yaml
    --include-dashboard=false --disable-usage-stats
worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
