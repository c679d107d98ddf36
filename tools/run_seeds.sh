#!/bin/sh
# `fsdet sweep`, under the name that FsDet's users look for. See docs/sweeps.md.
root=$(cd "$(dirname "$0")/.." && pwd)
python=$root/.conda/bin/python
[ -x "$python" ] || python=python3
PYTHONPATH=$root${PYTHONPATH:+:$PYTHONPATH} exec "${PYTHON:-$python}" -m fsdet sweep "$@"
