import pytest

from dex_agents_cli_testing.provider import Failure, Hold, Reply
from dex_agents_cli_testing.waiting import wait_until


@pytest.fixture
def machine(new_machine):
    return new_machine(warm=True)


def warm_processes(machine):
    return [
        p for p in machine.processes() if "dex_agents_cli_core.models.warm.server" in p.cmdline()
    ]


def test_racing_commands_share_one_process_that_stores_no_key(machine, provider):
    provider.always("hi")

    runs = [machine.spawn("-p", "go", env={"TMUX_PANE": f"%{n}"}) for n in range(4)]

    assert [run.wait().stdout for run in runs] == ["hi\n"] * 4
    assert len(warm_processes(machine)) == 1
    key = machine.env["OPENAI_API_KEY"].encode()
    assert not any(key in p.read_bytes() for p in machine.home.rglob("*") if p.is_file())
    assert [p.stat().st_mode & 0o777 for p in (machine.agents_home / "warm").iterdir()] == [0o600]


def test_another_key_is_never_served_by_the_first_keys_process(machine, provider):
    provider.always("hi")
    machine.ask("go")

    result = machine.ask("go", code=1, env={"OPENAI_API_KEY": "sk-another-accounts-key-0000"})

    assert "OPENAI_API_KEY" in result["error"]
    provider.take_refusals()


def test_the_step_is_retried_if_the_process_dies(machine, provider, target):
    hold = Hold()
    provider.script(target.shell("echo once >> log"), Reply("lost answer", hold=hold), "done")
    running = machine.spawn("-p", "go", "--permissions", "bypass")
    hold.wait()

    warm_processes(machine)[0].kill()

    assert running.wait().expect().stdout == "done\n"
    assert provider.requests[-1].raw == provider.requests[-2].raw
    assert (machine.workspace / "log").read_text() == "once\n"


def test_it_sends_the_same_requests_as_the_command_itself(machine, provider, target):
    machine.configure(limits={"context_tokens": 12_000})
    read = target.read(machine.file("big", "word " * 2000))
    calls = [type(read)(read.name, read.arguments, f"call_{n}") for n in range(5)]
    sent = []
    for warm in ("0", "1"):
        provider.script(calls[0], Failure(500, retry_after=0), *calls[1:], "done")
        machine.ask("go", env={"DEX_AGENTS_WARM": warm})
        sent.append([request.raw for request in provider.requests[len(sent) and len(sent[0]) :]])

    assert sent[0] == sent[1] and any(request.is_compaction for request in provider.requests)


def test_it_exits_when_idle_and_can_be_turned_off(machine, provider):
    provider.always("hi")
    machine.ask("go", env={"DEX_AGENTS_WARM": "0"})
    assert not (machine.agents_home / "warm").exists()

    machine.ask("go", env={"DEX_AGENTS_WARM_SECONDS": "0"})

    wait_until(lambda: not machine.processes(), "the idle process to exit")
    assert list((machine.agents_home / "warm").iterdir()) == []


def test_a_new_environment_on_every_run_does_not_pile_up_processes(machine, provider):
    provider.always("hi")

    for number in range(9):
        machine.ask("go", env={"BUILD_NUMBER": str(number)})

    wait_until(lambda: len(warm_processes(machine)) == 6, "the oldest processes to exit")


def test_an_endless_reply_fails_the_turn_and_is_not_stored(machine, provider):
    provider.script(Reply("x" * 9_000_000, chunk_size=100_000, hold=Hold("end")), "short")

    assert "8,000,000 characters" in machine.ask("go", code=1)["error"]
    assert machine.ask("again", "--continue")["text"] == "short"
