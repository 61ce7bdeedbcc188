"""The shell tool, in each harness's own spelling."""

import re
import signal

import psutil

from dex_agents_cli_testing.conformance import on_each_harness_then_wire, on_each_tool_set
from dex_agents_cli_testing.machine import WARM_PROCESS
from dex_agents_cli_testing.provider import KEYS, Reply
from dex_agents_cli_testing.waiting import wait_until

BYPASS = ("--permissions", "bypass")


@on_each_tool_set
def test_floods_are_cut_in_bounded_memory_and_can_be_paged(machine, provider, target):
    memory = []

    def measured(step):
        def answer(request):
            wait_until(lambda: commands)
            memory.append(peak_memory(commands[0].pid))
            return step(request)

        return answer

    def page(request):
        [path] = re.findall(r"characters omitted\..* (/\S+)\]", request.results[1].text)
        return target.read(path)

    floods = ("seq 5000000", "yes | head -c 200000000", "head -c 1000000 /dev/urandom")
    commands = []
    provider.script(
        target.shell("true"),
        measured(lambda _: [*map(target.shell, floods)]),
        measured(page),
        "Done.",
    )
    commands.append(machine.spawn("-p", "Go.", *BYPASS))
    commands[0].wait().expect()

    _, lines, endless, noise, paged = (result.text for result in provider.requests[-1].results)
    assert "1\n2\n3\n" in lines
    assert "4999999\n5000000" in lines
    assert "199,970,000 characters omitted" in endless
    assert max(map(len, (lines, endless, noise))) < 32_000
    assert re.search(r"\b99\n", paged)
    assert memory[1] - memory[0] < 80 * 2**20
    assert max(path.stat().st_size for path in machine.home.rglob("*")) < 65 * 2**20


def peak_memory(pid):
    if not psutil.LINUX:
        return psutil.Process(pid).memory_info().rss
    with open(f"/proc/{pid}/status") as status:
        return int(re.search(r"VmHWM:\s+(\d+)", status.read())[1]) * 1024


@on_each_tool_set
def test_commands_get_no_person_no_key_and_no_time_past_their_limit(
    machine, provider, target, results
):
    secrets = machine.file(".env", "".join(f"{name}={key}\n" for name, key in KEYS.items()))
    git = "git -c user.name=Test -c user.email=test@example.com"
    committed, prompted, paged, late, *_ = results(
        target.shell(f"git init -q; {git} commit --allow-empty"),
        target.shell("echo 'url=https://example.com' | git credential fill; read x </dev/tty"),
        target.shell(f"{git} commit -q --allow-empty -m First; git --paginate log; cat"),
        target.shell("(sleep 600 &); sleep 600", seconds=1),
        target.shell(f"echo ${target.key_variable}; env; cat .env; seq 20000; cat .env"),
        target.read(secrets),
        env={"EDITOR": "sleep 600 #", "PAGER": "sleep 600"},
    )

    assert (committed["summary"], paged["status"]) == ("exit 1", "succeeded")
    assert "could not read Username" in prompted["text"]
    assert "First" in paged["text"]
    assert late["summary"] == "timed out"
    machine.assert_no_processes(but=[WARM_PROCESS])
    assert provider.requests[-1].text.count("KEY=[masked:") == 3 * len(KEYS)
    kept = [path for path in machine.home.rglob("*") if path.is_file() and path != secrets]
    for key in map(str.encode, KEYS.values()):
        assert key not in provider.requests[-1].raw
        assert [path for path in kept if key in path.read_bytes()] == []


@on_each_tool_set
def test_an_allowed_command_allows_nothing_more(machine, provider, target):
    machine.configure(local_tools={"shell": {"allow": ["ls"]}})
    tricks = ["ls; touch x", "ls > x", "ls\ntouch x", "ls $(touch x)"]
    # Subagents let them all reach the policy in one run.
    provider.script([target.shell("ls"), *map(target.task, tricks)])
    provider.always(lambda request: target.shell(request.user_texts[0]))

    waiting = machine.ask("Go.", code=3)["waiting"]

    assert sorted(call["detail"] for call in waiting) == sorted(tricks)
    assert not (machine.workspace / "x").exists()


@on_each_harness_then_wire
def test_ctrl_c_ends_a_command_and_the_session_goes_on(machine, provider, target):
    calls = [target.shell("(sleep 600 &); touch begun; sleep 600"), target.shell("touch next")]
    provider.script(Reply("Working.", calls, reasoning="Plan."), "Carrying on.")
    command = machine.spawn("-p", "Go.", "--session-id", "s", *BYPASS)
    wait_until((machine.workspace / "begun").exists, lambda: command.stderr)

    command.signal(signal.SIGINT)

    command.wait().expect(130)
    machine.assert_no_processes(but=[WARM_PROCESS])
    assert machine.ask("Continue.", "--resume", "s")["text"] == "Carrying on."
    interrupted, skipped = provider.requests[-1].results
    assert "outcome is unknown" in interrupted.text
    assert "not run" in skipped.text
    assert not (machine.workspace / "next").exists()
