"""Each service starts when a test first needs it. A test is skipped if it is not installed."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from dex_agents_cli_testing.services import S3, Postgres, Temporal


def _running(name: str) -> Iterator[Any]:
    from dex_agents_cli_testing import services

    try:
        service = getattr(services, name)()
    except services.NotInstalled as error:
        pytest.skip(str(error))
    with service:
        yield service


@pytest.fixture(scope="session")
def postgres() -> Iterator[Postgres]:
    yield from _running("Postgres")


@pytest.fixture(scope="session")
def temporal() -> Iterator[Temporal]:
    yield from _running("Temporal")


@pytest.fixture(scope="session")
def s3() -> Iterator[S3]:
    yield from _running("S3")


@pytest.fixture
def postgres_address(postgres: Postgres) -> str:
    """An empty database."""
    return postgres.new_database()
