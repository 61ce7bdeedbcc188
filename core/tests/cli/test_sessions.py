from dex_agents_cli_testing.provider import Hold, Reply


def listed(machine, *words):
    return machine.run("sessions", *words, "--output", "json").expect().json


def test_sessions_are_listed_newest_first_and_by_environment(machine, provider):
    provider.script("Paris", "Rome", "Oslo", "Still Paris")
    first, second = (machine.ask(f"Capital {n}?")["sessionId"] for n in (1, 2))
    elsewhere = machine.ask("Capital 3?", "-w", machine.home)["sessionId"]
    machine.ask("Sure?", "--resume", first)

    assert [(s["id"], s["turns"], s["title"]) for s in listed(machine)] == [
        (first, 2, "Capital 1?"),
        (second, 1, "Capital 2?"),
    ]
    assert [s["id"] for s in listed(machine, "search", "oslo", "--all")] == [elsewhere]
    assert listed(machine, "search", "oslo") == []
    assert f"  {machine.workspace}  " in machine.run("sessions", "list", "--all").expect().stdout
    assert "You: Sure?\nAgent: Still Paris" in machine.run("sessions", "show", first).stdout


def test_a_session_resumes_only_where_it_began_until_it_is_adopted(machine, provider, target):
    provider.script(target.shell("touch made"), "done")
    machine.ask("go", "--session-id", "s", code=3)
    machine.run("sessions", "approve", "s").expect()
    moved = ["--resume", "s", "-w", machine.home]

    assert str(machine.workspace) in machine.run(*moved).expect(2).stderr
    assert "Waiting for approval" in machine.run(*moved, "--adopt").expect(3).stderr
    machine.run("--resume", "s").expect(2)
    machine.run("sessions", "approve", "s").expect()
    machine.run(*moved).expect()

    assert (machine.home / "made").exists() and not (machine.workspace / "made").exists()


def test_a_fork_never_runs_what_the_original_has_open(machine, provider, target):
    provider.script(target.shell("echo once >> log"), "in the copy", "in the original")
    machine.ask("go", "--session-id", "s", code=3)
    machine.run("sessions", "approve", "s").expect()

    copy = machine.ask("instead", "--resume", "s", "--fork", "--permissions", "bypass")
    assert "left to the original" in provider.requests[-1].results[0].text
    machine.run("--resume", "s").expect()

    assert copy["sessionId"] != "s" and "instead" not in provider.requests[-1].text
    assert (machine.workspace / "log").read_text() == "once\n"


def test_stop_ends_a_turn_with_or_without_an_owner(machine, provider, target):
    hold = Hold()
    provider.script(Reply("slow answer", hold=hold), target.shell("touch made"), "fine")
    running = machine.spawn("-p", "go", "--session-id", "s")
    hold.wait()
    assert "in use" in machine.run("sessions", "delete", "s").expect(1).stderr
    machine.run("sessions", "stop", "s").expect()
    assert "stopped" in running.wait().expect(1).stderr

    machine.ask("again", "--continue", code=3)
    machine.run("sessions", "stop", "s").expect()

    assert listed(machine)[0]["status"] == "idle"
    assert machine.ask("and now?", "--continue", "--permissions", "bypass")["text"] == "fine"
    assert not (machine.workspace / "made").exists()


def test_delete_removes_all_that_a_session_stored(machine, provider, target):
    provider.script(target.shell("yes marker | head -c 300000"), "done")
    machine.ask("marker", "--session-id", "s", "--permissions", "bypass")

    machine.run("sessions", "delete", "s").expect()

    files = [path for path in machine.agents_home.rglob("*") if path.is_file()]
    assert [path for path in files if b"marker" in path.read_bytes()] == []
    assert listed(machine) == [] and list((machine.agents_home / "checkpoints").iterdir()) == []


def test_export_keeps_tool_output_inside_its_fence(machine, provider, target):
    provider.script(target.read(machine.file("a", "```\n# Not a heading")), "It is short.")
    machine.ask("Read a", "--session-id", "s")

    markdown = machine.run("sessions", "export", "s").expect().stdout
    exported = machine.run("sessions", "export", "s", "--format", "json").expect().json

    assert markdown.startswith("# s\n\n## You\n\nRead a\n\n## Agent\n")
    assert markdown.endswith(
        "````\nread_file returned:\n```\n# Not a heading\n````\n\nIt is short.\n"
    )
    assert (exported["schema"], exported["agent"]) == ("agent-conversation/1", "dex-example")
    assert [m["role"] for m in exported["messages"]] == ["user", "assistant", "tool", "assistant"]


def test_the_end_of_an_id_stands_for_it_unless_two_share_it(machine, provider):
    provider.always("Yes.")
    whole = machine.ask("First?")["sessionId"]
    end = whole[-6:]

    assert machine.ask("Second?", "--resume", end)["sessionId"] == whole
    assert "Second?" in machine.run("sessions", "show", end).expect().stdout

    machine.ask("Other?", "--session-id", f"other-{end}")
    refused = machine.run("sessions", "delete", end).expect(2)
    assert whole in refused.stderr and f"other-{end}" in refused.stderr
