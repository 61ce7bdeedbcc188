"""How much of the conformance suite runs. CONFORMANCE_SCALE=20 is all of it."""

import os
from collections.abc import Sequence

import pytest

from dex_agents_cli_testing.targets import EXAMPLE, ONE_PER_HARNESS, TARGETS, Target

SCALE = int(os.environ.get("CONFORMANCE_SCALE", "1"))
HARNESSES = [target for target in ONE_PER_HARNESS if target is not EXAMPLE]
WIRES = [target for target in TARGETS if target is not EXAMPLE]


def on(usual: Sequence[Target], scaled: Sequence[Target]) -> pytest.MarkDecorator:
    return pytest.mark.parametrize("target", scaled if SCALE > 1 else usual, ids=str)


on_each_harness = on(HARNESSES, HARNESSES)
on_each_wire = on(WIRES, WIRES)
on_each_harness_then_wire = on(HARNESSES, WIRES)
# The other three harnesses have the same tools as builtin.
on_each_tool_set = on([*{t.tools: t for t in reversed(HARNESSES)}.values()], HARNESSES)
only_scaled = pytest.mark.skipif(SCALE == 1, reason="slow: set CONFORMANCE_SCALE above 1")
