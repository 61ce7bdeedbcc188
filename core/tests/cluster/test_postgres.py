"""What only a journal across a network has to get right."""

import asyncio
import signal
from contextlib import aclosing, asynccontextmanager, suppress

import pytest

from dex_agents_cli_core.session import events as e
from dex_agents_cli_core.session.journal.base import OwnershipLost, UnknownSession
from dex_agents_cli_core.session.journal.postgres import open_postgres
from dex_agents_cli_core.session.journal.postgres.database import MOST_CONNECTIONS
from dex_agents_cli_core.session.session import draft
from dex_agents_cli_testing.machine import free_port
from dex_agents_cli_testing.services import query
from dex_agents_cli_testing.waiting import wait_until

STARTED = draft(e.SessionStarted(e.Origin("example", "env", "host", "user", "c", "w", "cmd")))
BYPASS = ("--permissions", "bypass")


def said(text):
    return [draft(e.UserMessage(text))]


@pytest.fixture
async def journal(postgres_address):
    async with aclosing(await open_postgres(postgres_address)) as journal:
        await journal.append("s", [STARTED], 0)
        yield journal


@asynccontextmanager
async def losing_an_answer(postgres, address, marker, meanwhile):
    """A journal whose connection breaks once, just after the server has run what holds `marker`."""
    is_armed = True

    async def relay(client, to_client):
        server, to_server = await asyncio.open_connection("127.0.0.1", postgres.port)
        is_doomed = False

        async def forward():
            nonlocal is_armed, is_doomed
            while data := await client.read(1 << 16):
                if is_armed and marker in data:
                    is_armed, is_doomed = False, True
                to_server.write(data)
            to_server.close()

        forwarding = asyncio.create_task(forward())
        while (data := await server.read(1 << 16)) and not is_doomed:
            to_client.write(data)
        if is_doomed:
            await meanwhile()
        forwarding.cancel()
        to_client.close()
        to_server.close()

    port = free_port()
    async with (
        await asyncio.start_server(relay, "127.0.0.1", port),
        aclosing(await open_postgres(address.replace(f":{postgres.port}/", f":{port}/"))) as lossy,
    ):
        yield lossy
    assert not is_armed


@pytest.mark.anyio
async def test_an_append_whose_answer_is_lost_is_stored_once(journal, postgres, postgres_address):
    async def meanwhile():
        assert (await journal.append("s", said("after"), 1))[-1].seq == 3

    async with losing_an_answer(postgres, postgres_address, b"unheard", meanwhile) as lossy:
        entries = await lossy.append("s", said("unheard"), 1, await lossy.own("s"))

    assert [(entry.seq, entry.event.text) for entry in entries] == [(2, "unheard")]
    assert [entry.event.text for entry in await journal.read("s", 1)] == ["unheard", "after"]


@pytest.mark.anyio
async def test_an_identical_append_of_another_is_not_taken_for_ours(journal, postgres_address):
    same = said("yes")
    async with aclosing(await open_postgres(postgres_address)) as other:
        await other.append("s", same, 1)
    assert [entry.seq for entry in await journal.append("s", same, 1)] == [2, 3]


@pytest.mark.anyio
async def test_a_lease_whose_answer_is_lost_is_still_ours(journal, postgres, postgres_address):
    async def meanwhile():
        assert await journal.own("wanted") is None

    async with losing_an_answer(postgres, postgres_address, b"wanted", meanwhile) as lossy:
        assert await lossy.own("wanted")


@pytest.mark.anyio
async def test_cancelled_appends_are_whole_or_absent(journal):
    for turns in range(30):
        pair = said(f"{turns} a") + said(f"{turns} b")
        append = asyncio.create_task(journal.append("s", pair, 0))
        await asyncio.sleep(turns / 10_000)
        append.cancel()
        with suppress(asyncio.CancelledError):
            await append
    entries = await journal.append("s", said("last"), 0)

    texts = [entry.event.text for entry in entries[1:-1]]
    assert [text.replace("a", "b") for text in texts[::2]] == texts[1::2]
    assert [entry.seq for entry in entries] == list(range(1, len(entries) + 1))
    assert (await journal.summary("s")).queued == len(entries) - 1


@pytest.mark.anyio
async def test_a_superseded_owner_writes_nothing_and_is_told(journal, postgres_address):
    ownership = await journal.own("s")
    query(postgres_address, "UPDATE dex_leases SET epoch = epoch - 1")

    with pytest.raises(OwnershipLost):
        await journal.append("s", [draft(e.ToolStarted("1.0", "read"))], 1, ownership)

    await ownership.lost()
    await ownership.release()
    assert await journal.read("s", 1) == []
    assert query(postgres_address, "SELECT name FROM dex_leases") == [("s",)]


@pytest.mark.anyio
async def test_a_session_deleted_elsewhere_is_not_brought_back(journal, postgres_address):
    async with aclosing(await open_postgres(postgres_address)) as other:
        await other.delete("s")
    with pytest.raises(UnknownSession):
        await journal.append("s", said("late"), 1)


@pytest.mark.anyio
async def test_odd_ids_and_searches_are_only_text(journal):
    await journal.append("s", said("100% a\0b"), 1)
    for odd in ("a\0b", "\udcff", "'; DROP TABLE dex_events; --", "%(id)s"):
        assert await journal.summary(odd) is None
        assert not await journal.is_owned(odd)
    assert await journal.summaries(containing="A\0B")
    assert not await journal.summaries(containing="1%a")


@pytest.mark.anyio
async def test_many_sessions_share_a_few_connections(journal, postgres_address):
    async def use(session):
        await journal.watch(session, lambda *_: None)
        await journal.append(session, [STARTED], 0, await journal.own(session))

    await asyncio.gather(*(use(f"s{number}") for number in range(300)))

    others = "SELECT count(*) - 1 FROM pg_stat_activity WHERE datname = current_database()"
    assert query(postgres_address, others)[0][0] <= MOST_CONNECTIONS + 1
    assert len(await journal.owned([f"s{number}" for number in range(400)])) == 300


@pytest.mark.anyio
async def test_first_runs_may_race(postgres_address):
    for journal in await asyncio.gather(*(open_postgres(postgres_address) for _ in range(8))):
        assert await journal.summaries() == []
        await journal.aclose()


def test_a_restart_pauses_a_turn_and_keeps_a_result_that_came_meanwhile(
    team, postgres, machine, provider, target, gate
):
    provider.rounds([target.shell(gate.command), target.shell("touch second")], "Done.")
    command = machine.spawn("-p", "Go.", "--session-id", "s", *BYPASS)
    gate.wait()
    query(team.address, "UPDATE dex_leases SET expires = now() - interval '1 hour'")

    postgres.stop()
    try:
        gate.open()
        log = machine.agents_home / "example.log"
        wait_until(lambda: log.exists() and "Waiting for the journal" in log.read_text())
        assert not (machine.workspace / "second").exists()
    finally:
        postgres.start()

    assert command.wait().expect().stdout == "Done.\n"
    assert "through" in provider.requests[-1].results[0].text
    assert gate.runs == 1


def test_a_frozen_owner_is_replaced_and_starts_nothing_when_it_thaws(
    team, machine, new_machine, provider, target, gate
):
    provider.rounds([target.shell(gate.command), target.shell("echo ran >> second")], "Done.")
    frozen = machine.spawn("-p", "Go.", "--session-id", "s", *BYPASS)
    gate.wait()
    frozen.signal(signal.SIGSTOP)
    gate.open()

    team.join(new_machine()).run("--resume", "s", *BYPASS).expect()
    before = team.entries()
    frozen.signal(signal.SIGCONT)

    assert frozen.wait().expect().stdout == "Done.\n"
    assert team.entries() == before
    assert machine.events("s", "tool_finished")[0]["result"]["status"] == "outcome_unknown"
    assert (gate.runs, (machine.workspace / "second").read_text()) == (1, "ran\n")


def test_a_database_that_cannot_be_used_gets_one_line(machine, postgres, postgres_address):
    def refusal(address):
        machine.configure(dex={"server": address})
        [line] = machine.run("sessions").expect(1).stderr.splitlines()
        assert address in line
        return line

    assert "refused" in refusal(f"postgresql://dex@127.0.0.1:{free_port()}/none")
    assert "does not exist" in refusal(postgres.address("none"))
    assert "nonsense" in refusal(f"{postgres_address}?nonsense=1")
    assert "UTF8" in refusal(postgres.new_database("ENCODING LATIN1 TEMPLATE template0"))
    query(postgres_address, "CREATE TABLE dex_format AS SELECT 99 AS version")
    assert "newer release" in refusal(postgres_address)
    assert query(postgres_address, "SELECT to_regclass('dex_events')") == [(None,)]


def test_a_missing_driver_is_named(machine, without):
    machine.configure(dex={"server": f"postgresql://127.0.0.1:{free_port()}/none"})
    assert "psycopg[binary]" in machine.run("sessions", env=without("psycopg")).expect(2).stderr
