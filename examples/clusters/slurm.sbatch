#!/bin/bash
# One study on several SLURM nodes. See docs/clusters.md. With nestfold's environment active, and visible on every node:
#   sbatch examples/clusters/slurm.sbatch STUDY RUN
#SBATCH --job-name=nestfold
#SBATCH --nodes=2
#SBATCH --gpus-per-node=1
#SBATCH --time=12:00:00
# Whole nodes, because Ray takes fixed ports and counts every core as its own.
#SBATCH --exclusive
#SBATCH --mem=0
# A lost worker node need not end the job, and a requeued job resumes the study.
#SBATCH --no-kill
#SBATCH --requeue
set -euo pipefail

study=${1:?give the study file}
run=${2:?give the run folder}
head=${HEAD_IP:-$(hostname -I | cut -d' ' -f1)}
address=$head:6379

# Other users can reach these ports. The token is this job's alone, and srun hands it to the workers.
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token

ray start --head --node-ip-address="$head" --port=6379 --temp-dir="/tmp/ray-$SLURM_JOB_ID" \
    --include-dashboard=false --disable-usage-stats

workers=$((SLURM_JOB_NUM_NODES - 1))
if ((workers > 0)); then
    srun --nodes="$workers" --ntasks="$workers" --exclude="$SLURMD_NODENAME" --cpu-bind=none \
        --no-kill --kill-on-bad-exit=0 --wait=0 \
        ray start --address="$address" --disable-usage-stats --block &
fi

# Workers get fits as they join. SLURM ends Ray's processes with the job.
nestfold run "$study" --out "$run" --address "$address"
