#!/usr/bin/env bash
# Trains on TPUs:  launch/tpu.sh --out=DIR [--dry_run] [flags of jaxgac train]
#
# On a TPU VM, run it there. For a pod slice, set TPU_NAME and TPU_ZONE and run it wherever gcloud is: it starts
# one process on each worker. They all need jaxgac installed, and DIR on a disk that they share.
HERE=$(cd "$(dirname "$0")" && pwd)
source "$HERE/common.sh"

# The workers have no copy of the flag file.
SAVED=()
while IFS= read -r line; do SAVED+=("$line"); done < <(grep '^--' "$HERE/tpu.flags")
TRAIN=(env JAX_PLATFORMS=tpu,cpu "$JAXGAC" train "${SAVED[@]}" "--out=$OUT" ${FLAGS[@]+"${FLAGS[@]}"})

if [ -z "${TPU_NAME:-}" ]; then
  run "${TRAIN[@]}"
else
  run gcloud compute tpus tpu-vm ssh "$TPU_NAME" "--zone=${TPU_ZONE:?Set it to the zone of the slice.}" --worker=all \
    "--command=$(quoted "${TRAIN[@]}" --coordinator=auto)"
fi
