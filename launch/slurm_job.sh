#!/usr/bin/env bash
# The job that slurm.sh submits. Its arguments are the command.
#
# On pre-emption or scancel, Slurm sends the run SIGTERM, and it saves. Slurm itself requeues a pre-empted job.
# It does not requeue one that runs out of time, so this script does, on the warning that comes before.
out_of_time=false
trap 'out_of_time=true; scancel --signal=TERM "$SLURM_JOB_ID"' USR1
trap : TERM

srun "$@" &
step=$!
# A signal cuts `wait` short, while the run is still saving.
while wait "$step"; status=$?; kill -0 "$step" 2> /dev/null; do :; done

if $out_of_time && [ "$status" -ne 0 ]; then
  scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
