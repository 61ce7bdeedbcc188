#!/bin/sh
# Installs a command from this clone and runs it: ./chat.sh [HARNESS|agent-call] [ARGUMENTS...]
set -eu
root=$(cd "$(dirname "$0")" && pwd)
harness=builtin
if [ -n "${1:-}" ] && grep -qs "^dex-agents-$1 =" "$root/harnesses/$1/pyproject.toml"; then
    harness=$1
    shift
fi
name=dex-agents-$harness package=dex-agents-$harness-cli
if [ "${1:-}" = agent-call ]; then
    name=agent-call package=dex-agent-call
    shift
    # So that it finds the commands that this script has installed.
    PATH=$PATH:$root/.venv/bin
fi
[ -x "$root/.venv/bin/$name" ] || echo "Installing $name. This happens once." >&2
"$root/scripts/uv" sync --quiet --inexact --package "$package"
exec "$root/.venv/bin/$name" "$@"
