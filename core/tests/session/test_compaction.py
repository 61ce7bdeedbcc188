import pytest

from dex_agents_cli_core.session.events import UserMessage
from dex_agents_cli_testing.provider import Failure, Hold, Reply


@pytest.fixture
def read(machine, target):
    machine.configure(limits={"context_tokens": 12_000})
    return target.read(machine.file("big.txt", "word " * 2000))


def test_a_steer_is_kept_word_for_word(machine, provider, read, from_elsewhere):
    hold = Hold()
    provider.script(Reply("Reading.", [read], hold=hold), *[read] * 8, "done")
    running = machine.spawn("-p", "Tidy up.", "--session-id", "s")
    hold.wait()
    from_elsewhere(lambda s: s.send(UserMessage("Spare the tests.", steer=True)))
    hold.release()
    running.wait()

    assert len(machine.events("s", "compacted")) > 1
    last = provider.requests[-1].text
    assert (last.count("Tidy up."), last.count("Spare the tests.")) == (1, 1)


def test_a_retried_request_is_kept_word_for_word(machine, provider, read):
    provider.script(Failure.quota(), *[read] * 6, "done")
    machine.ask("Tidy up.", "--session-id", "s", code=1)

    machine.run("--resume", "s").expect()

    assert machine.events("s", "compacted") and "Tidy up." in provider.requests[-1].text


@pytest.mark.parametrize("failure", [Failure(404), Failure(429, retry_after=600)])
def test_a_wrong_model_or_a_long_wait_costs_no_history(machine, provider, read, failure):
    provider.always(read)
    provider.summary = failure

    machine.ask("go", "--session-id", "s", code=1)

    assert provider.requests[-1].is_compaction and not machine.events("s", "compacted")


def test_a_refusal_is_no_summary(machine, provider, read):
    provider.script(Reply("The password is in big.txt.", [read]), *[read] * 4, "done")
    provider.summary = Reply("I cannot help.", finish="refused")

    machine.ask("go", "--session-id", "s")

    assert "The password is in" in machine.events("s", "compacted")[0]["summary"]


def test_instructions_of_many_folders_cannot_fill_the_window(machine, provider, target):
    machine.configure(limits={"context_tokens": 12_000})
    provider.context_window = 12_000
    for n in range(10):
        machine.file(f"p{n}/AGENTS.md", f"Rule {n}. " * 800)
        provider.script(target.read(machine.file(f"p{n}/a", "a")))
    provider.script("done")

    assert machine.ask("go")["text"] == "done"
    assert "Rule 9." in provider.requests[-1].text
