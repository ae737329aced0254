#!/usr/bin/env bash
# Trains on all the GPUs of this machine:  launch/gpu.sh --out=DIR [--dry_run] [flags of jaxgac train]
HERE=$(cd "$(dirname "$0")" && pwd)
source "$HERE/common.sh"

# With the platform named, a missing driver is an error, and not a slow run on the CPU.
run env JAX_PLATFORMS=cuda,cpu "$JAXGAC" train "--flagfile=$HERE/gpu.flags" "--out=$OUT" ${FLAGS[@]+"${FLAGS[@]}"}
