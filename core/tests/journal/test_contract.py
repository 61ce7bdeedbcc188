import asyncio
import random

import pytest

from dex_agents_cli_core.messages import Assistant, Text, ToolCall, ToolResult
from dex_agents_cli_core.session import events as e
from dex_agents_cli_core.session.journal.base import AlreadyRecorded, UnknownSession
from dex_agents_cli_core.session.session import Session, draft
from dex_agents_cli_core.tools.base import Proposal

pytestmark = pytest.mark.anyio


def origin(environment="here"):
    return e.Origin("example", environment, "host", "user", "/c.yaml", "/w", "dex-agents-example")


async def started(journal, name="s", text="hello", environment="here"):
    session = Session.new(journal, name, origin(environment))
    await session.send(e.UserMessage(text))
    return session


async def waiting(journal):
    session = await started(journal)
    await session.record(e.TurnStarted(2), e.Reply(Assistant((ToolCall("a", "write", "{}"),))))
    await session.record(e.CallProposed("4.0", Proposal(), asks=True))
    return session


async def test_appends_from_many_writers_are_numbered_without_gaps(connect):
    await started(await connect())
    writers = [await Session.open(await connect(), "s") for _ in range(3)]
    shuffled = random.Random(7).choices(writers, k=60)

    numbers = await asyncio.gather(*(w.send(e.UserMessage(str(n))) for n, w in enumerate(shuffled)))

    entries = await writers[0].journal.read("s")
    assert [entry.seq for entry in entries] == list(range(1, 63))
    assert [entries[seq - 1].event.text for seq in numbers] == [str(n) for n in range(60)]
    assert await writers[0].journal.read("s", after=60) == entries[60:]


async def test_an_append_returns_what_the_writer_had_missed(connect):
    first = await started(await connect())
    await (await Session.open(await connect(), "s")).send(e.UserMessage("from elsewhere"))

    await first.send(e.UserMessage("mine"))

    assert [m.text for m in first.state.queue.values()] == ["hello", "from elsewhere", "mine"]
    assert first.own_messages == {2, 4}


async def test_a_call_starts_once_and_a_refused_batch_leaves_nothing(connect):
    first = await waiting(await connect())
    second = await Session.open(await connect(), "s")
    await first.record(e.ToolStarted("4.0", "non_idempotent_write"))

    with pytest.raises(AlreadyRecorded):
        await second.record(e.Stop(), e.ToolStarted("4.0", "non_idempotent_write"))

    assert (await second.journal.read("s"))[-1].seq == first.state.seq
    assert (await second.journal.summary("s")).last_seq == first.state.seq


async def test_a_message_is_either_taken_or_withdrawn(connect):
    owner = await started(await connect())
    await owner.send(e.UserMessage("second"))
    early, late = [await Session.open(await connect(), "s") for _ in range(2)]

    assert await early.withdraw(2)
    assert await owner.start_turn()
    assert not await late.withdraw(3)

    assert owner.state.turn.message.text == late.state.turn.message.text == "second"
    summary = await owner.journal.summary("s")
    assert (summary.queued, summary.turns) == (0, 1)


async def test_a_stop_goes_with_the_only_message_it_was_for(connect):
    session = await started(await connect())
    await session.stop()

    await session.withdraw(2)

    assert not await session.start_turn()
    assert not session.state.stop_requested
    assert not (await session.journal.summary("s")).stopping


async def test_the_first_decision_wins(connect):
    first = await waiting(await connect())
    second = await Session.open(await connect(), "s")

    assert await first.decide(first.state.waiting[0], False, reason="no")
    assert not await second.decide(second.state.waiting[0], True)

    assert second.state.calls["4.0"].decision.reason == "no"


async def test_there_is_one_owner_at_a_time(connect):
    first, second = await connect(), await connect()
    await started(first)
    assert not await second.is_owned("s")

    ownership = await first.own("s")
    assert await second.own("s") is None
    assert await first.own("s") is None
    assert await second.is_owned("s")

    await ownership.release()
    assert not await second.is_owned("s")
    await (await second.own("s")).release()


@pytest.mark.parametrize(
    ("text", "stored"),
    [
        ("nul\0 \x1b[2J \u2028 %s ? \\u0000 😀", "nul\0 \x1b[2J \u2028 %s ? \\u0000 😀"),
        ("lone \ud83d, split \ud83d\ude00", "lone \ufffd, split 😀"),
        ("", ""),
    ],
    ids=["controls", "surrogates", "empty"],
)
async def test_any_text_is_stored_as_the_writer_then_sees_it(connect, text, stored):
    session = await started(await connect(), text=text)

    reopened = await Session.open(await connect(), "s")

    assert session.state.queue[2].text == reopened.state.queue[2].text == stored
    assert [found.id for found in await session.journal.summaries(containing=stored[-1:])] == ["s"]


async def test_lists_filter_by_environment_text_and_work(connect):
    journal = await connect()
    done = await started(journal, "done", 'Fix the "ÉCLAIR" build, 100%')
    await done.record(
        e.TurnStarted(2), e.Reply(Assistant((Text("Zebra"),))), e.TurnEnded("completed")
    )
    await asyncio.sleep(0.002)
    await started(journal, "queued")
    await asyncio.sleep(0.002)
    await started(journal, "other", environment="there")

    async def ids(*args, **filters):
        return [summary.id for summary in await journal.summaries(*args, **filters)]

    assert await ids() == ["other", "queued", "done"]
    assert await ids("here", limit=1) == ["queued"]
    assert await ids("here", with_work=True) == ["queued"]
    for text in ('"éclair"', "zebra", "0%"):
        assert await ids(containing=text) == ["done"]
    for text in ("assistant", "_", "fix%build"):
        assert await ids(containing=text) == []


async def test_a_deleted_session_takes_no_more_events(connect):
    journal = await connect()
    session, _ = await started(journal), await started(journal, "kept")

    await journal.delete("s")

    with pytest.raises(UnknownSession):
        await session.send(e.UserMessage("late"))
    assert await journal.read("s") == []
    assert [summary.id for summary in await journal.summaries()] == ["kept"]


async def test_a_follower_gets_entries_and_live_text_in_order(connect):
    owner = await waiting(await connect())
    follower, seen = await Session.open(await connect(), "s"), []
    follower.listen(seen.append)
    text = "长" * 3000

    async with follower.following(), asyncio.timeout(60):
        await owner.record(e.ToolFinished("4.0", ToolResult("ok")))
        owner.publish(e.Live("text", text))
        while "".join(update.text for update in seen[1:]) != text:
            await asyncio.sleep(0.01)

    assert isinstance(seen[0].event, e.ToolFinished)


async def test_a_watcher_of_all_sessions_hears_of_new_work(connect):
    heard = asyncio.Queue()
    stop = await (await connect()).watch(None, lambda session, _: heard.put_nowait(session))

    await (await connect()).append("new", [draft(e.SessionStarted(origin()))], 0)

    async with asyncio.timeout(60):
        while await heard.get() != "new":
            pass
    stop()
