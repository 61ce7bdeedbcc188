"""pytest loads this plugin in every run, so each fixture imports only what it needs."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from dex_agents_cli_testing.machine import Machine
    from dex_agents_cli_testing.provider import Provider
    from dex_agents_cli_testing.targets import Target

pytest_plugins = ["dex_agents_cli_testing.service_fixtures"]


@pytest.fixture
def provider() -> Iterator[Provider]:
    """A scripted provider. A refusal that the test does not take fails the test."""
    from dex_agents_cli_testing.provider import Provider

    with Provider() as provider:
        yield provider
    provider.assert_no_refusals()


@pytest.fixture
def target() -> Target:
    """The example harness. Parametrize `target` to run a test on others."""
    from dex_agents_cli_testing.targets import EXAMPLE

    return EXAMPLE


@pytest.fixture
def new_machine(
    tmp_path_factory: pytest.TempPathFactory, provider: Provider, target: Target
) -> Iterator[Callable[..., Machine]]:
    """Makes machines that share the provider and nothing else."""
    from dex_agents_cli_testing.machine import Machine

    with ExitStack() as machines:

        def make(target: Target = target, **options: Any) -> Machine:
            # A short path, because that of a Unix socket may have only about 100 bytes.
            root = tmp_path_factory.mktemp("m")
            return machines.enter_context(Machine(root, provider, target, **options))

        yield make


@pytest.fixture
def machine(new_machine: Callable[..., Machine]) -> Machine:
    return new_machine()
