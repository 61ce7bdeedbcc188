#!/bin/sh
# Installs a command from this clone and runs it: ./chat.sh [HARNESS] [ARGUMENTS...]
set -eu
root=$(cd "$(dirname "$0")" && pwd)
harness=builtin
if [ -n "${1:-}" ] && grep -qs "^dex-agents-$1 =" "$root/harnesses/$1/pyproject.toml"; then
    harness=$1
    shift
fi
command="$root/.venv/bin/dex-agents-$harness"
[ -x "$command" ] || echo "Installing dex-agents-$harness. This happens once." >&2
"$root/scripts/uv" sync --quiet --inexact --package "dex-agents-$harness-cli"
exec "$command" "$@"
