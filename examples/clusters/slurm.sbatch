#!/bin/bash
# One study over many small SLURM jobs. See docs/slurm.md. With nestfold's environment active, and visible on every node:
#   sbatch --array=1-8 examples/clusters/slurm.sbatch STUDY RUN
#SBATCH --job-name=nestfold
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --mem=32G
#SBATCH --time=12:00:00
# A job that is preempted goes back into the queue, and one of several nodes outlives the loss of one.
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --no-kill
set -euo pipefail

study=${1:?give the study file}
run=${2:?give the run folder}

srun --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" --export=ALL --no-kill --kill-on-bad-exit=0 --wait=0 \
    nestfold join "$study" --out "$run" --network "${HEAD_IP:-}"
