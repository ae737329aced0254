# Shared by the launchers. It reads their arguments into DRY_RUN, OUT and FLAGS, and defines `run`.
set -euo pipefail

JAXGAC=${JAXGAC:-jaxgac}
DRY_RUN=false OUT= FLAGS=()
for argument in "$@"; do
  case $argument in
    --dry_run | --dry-run) DRY_RUN=true ;;
    --out=*) OUT=${argument#--out=} ;;
    *) FLAGS+=("$argument") ;;
  esac
done
if [ -z "$OUT" ]; then
  echo "Give --out=DIR, so that launching again resumes the run." >&2
  exit 2
fi

# Joins its arguments into one line that a shell reads back as the same arguments.
quoted() {
  local line
  line=$(printf '%q ' "$@")
  printf '%s\n' "${line% }"
}

# Becomes the command, so that signals reach it. A dry run prints it.
run() {
  if $DRY_RUN; then quoted "$@"; else exec "$@"; fi
}
