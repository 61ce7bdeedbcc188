#!/bin/sh
# Installs everything into .venv, then checks style, types and tests. Arguments go to pytest.
set -eu
cd "$(dirname "$0")"
scripts/uv sync --quiet --group dev
.venv/bin/ruff check
.venv/bin/ruff format --check
.venv/bin/mypy
exec .venv/bin/pytest --quiet --numprocesses=auto --dist=worksteal "$@"
