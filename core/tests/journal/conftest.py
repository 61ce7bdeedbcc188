import pytest


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(params=["sqlite", "postgres"])
def journal_address(request, tmp_path, monkeypatch):
    """Each kind of journal, empty. Every one must pass the same tests."""
    monkeypatch.setenv("HOME", str(tmp_path))
    return "auto" if request.param == "sqlite" else request.getfixturevalue("postgres_address")


@pytest.fixture
async def connect(journal_address):
    """Opens the journal again, as another process would."""
    from dex_agents_cli_core.session.journal.opening import open_journal

    opened = []

    async def connect():
        opened.append(await open_journal(journal_address))
        return opened[-1]

    yield connect
    for journal in opened:
        await journal.aclose()
