import pytest

from dex_agents_cli_testing.targets import find_target


@pytest.fixture
def target():
    return find_target("claude-sdk")
