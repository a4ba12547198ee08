# A Ray cluster of a lab's own Linux machines, reached over SSH. See docs/lab.md.
# Set the addresses and the account, then run `ray up examples/clusters/lab.yaml` from the top of the checkout.
# Use an account of its own: starting a node edits its ~/.bashrc and stops all of its Ray processes.
cluster_name: nestfold-lab
auth_mode: token

# Nothing here sets a firewall: let only these machines reach one another's ports.
provider:
  type: local
  head_ip: 192.0.2.10  # holds the data and the run folder, and runs fits too
  worker_ips: [192.0.2.11, 192.0.2.12]
auth:
  ssh_user: nestfold
  ssh_private_key: ~/.ssh/nestfold  # Ray copies it to the head, so make one for this purpose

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

# Each node takes the address at which SSH reached it, which matters on a machine with several networks.
# Ray's newer autoscaler counts the head as a worker and so leaves one machine out: the older one is used.
# With no report URL, Ray cannot send its makers the notice that usage statistics are off.
head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n hard; RAY_enable_autoscaler_v2=0 RAY_USAGE_STATS_REPORT_URL=
    ray start --head --port=6379 --node-ip-address=$(echo $SSH_CONNECTION | cut -d' ' -f3)
    --autoscaling-config=~/ray_bootstrap_config.yaml --include-dashboard=false --disable-usage-stats
# A worker's log monitor would outlive `ray down`.
worker_start_ray_commands:
  - ray stop
  - >-
    ulimit -n hard;
    ray start --address=$RAY_HEAD_IP:6379 --node-ip-address=$(echo $SSH_CONNECTION | cut -d' ' -f3)
    --disable-usage-stats --include-log-monitor=false
