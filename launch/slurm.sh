#!/usr/bin/env bash
# Submits a run to Slurm:  launch/slurm.sh --out=DIR [--dry_run] [flags of jaxgac train]
#
# NODES (1), GPUS on each node (1) and TIME (04:00:00) size the job. sbatch's own variables, such as
# SBATCH_PARTITION, apply too.
HERE=$(cd "$(dirname "$0")" && pwd)
source "$HERE/common.sh"

NODES=${NODES:-1} GPUS=${GPUS:-1}
# In a cluster, JAX gives each process one GPU.
if [ "$NODES" -gt 1 ]; then TASKS=$GPUS; FLAGS+=(--coordinator=auto); else TASKS=1; fi

run sbatch --job-name=jaxgac "--nodes=$NODES" "--ntasks-per-node=$TASKS" "--gpus-per-node=$GPUS" --cpus-per-task=4 \
  "--time=${TIME:-04:00:00}" --requeue --open-mode=append --signal=B:USR1@120 \
  "$HERE/slurm_job.sh" "$JAXGAC" train "--flagfile=$HERE/slurm.flags" "--out=$OUT" ${FLAGS[@]+"${FLAGS[@]}"}
