import random
import shlex
import subprocess
import sys

import pytest

from dex_agents_cli_core.session.undo import rewind
from dex_agents_cli_testing.waiting import wait_until

NAMES = ["a.txt", "b c.txt", "é\n.md", "d/one", "d/e/two", "d", "-x", ":(glob)*"]
LINES = "".join(f"line {n}\n" for n in range(30))


def random_call(chance, target):
    name, other = (f"./{name}" for name in chance.sample(NAMES, 2))
    path, other = shlex.quote(name), shlex.quote(other)
    commands = [
        f"printf 'x{chance.randrange(10)}\\r\\n\\377' > {path}",
        f"echo more >> {path}",
        f"rm -rf {path}",
        f"mv {path} {other}",
        f"test -f {path} && chmod {chance.choice(['600', '755', '664', '640', '700'])} {path}",
        f"rm -rf {path}; ln -s a.txt {path}",
        "rm -rf d; mkdir -p d/e; echo new > d/e/two",
        "echo raw > \"$(printf 'not\\377utf8')\"",
    ]
    if chance.random() < 0.25:
        return target.write(name, f"written {chance.random()}")
    return target.shell(chance.choice(commands))


@pytest.mark.parametrize("seed", range(6))
def test_random_edits_commands_and_undos_restore_exact_bytes_and_modes(project, target, seed):
    chance, moments = random.Random(seed), {}
    project.machine.file(".gitattributes", "* text=auto eol=lf ident\n")
    for name in NAMES[:5]:
        project.machine.file(name, f"$Id$\r\n{name}").chmod(chance.choice([0o644, 0o600, 0o755]))

    for _ in range(9):
        before = project.files()
        if moments and chance.random() < 0.4:
            point = chance.choice(project.points())
            plan = project.rewind(point, conversation=chance.random() < 0.5)
            assert (project.files(), plan.kept) == (moments[point.seq], [])
        else:
            project.turn(*(random_call(chance, target) for _ in range(chance.randint(1, 5))))
        moments[project.points()[-1].seq] = before


def test_the_users_later_edits_are_kept(project, target):
    merged, clashing = (project.machine.file(name, LINES) for name in ("merged", "clashing"))
    project.turn(
        target.edit(merged, "line 2\n", "agent\n"),
        target.shell("sed -i.bak 's/line 2$/agent/' clashing; echo agent > made"),
    )
    merged.write_text(merged.read_text().replace("line 25", "user"))
    clashing.write_text("the user rewrote this\n")
    project.machine.file("made", "the user took this over")
    project.machine.file("mine", "new")

    plan = project.rewind()

    assert plan.kept == ["clashing", "made"]
    assert "-agent\n+line 2\n" in plan.diff
    assert {name: content for name, (_, content) in project.files().items()} == {
        "merged": LINES.replace("line 25", "user").encode(),
        "clashing": b"the user rewrote this\n",
        "made": b"the user took this over",
        "mine": b"new",
    }


def test_an_edit_made_while_the_turn_waits_is_not_the_sessions(project, provider, target):
    machine = project.machine
    machine.configure(local_tools={"shell": {"allow": ["touch first"]}})
    provider.script(target.shell("touch first"), target.shell("touch second"), "done")
    machine.ask("go", "--session-id", "s", code=3)
    machine.file("mine", "typed meanwhile")
    machine.run("sessions", "approve", "s").expect()
    machine.run("--resume", "s").expect()

    project.rewind()

    assert list(project.files()) == ["mine"]


def test_repositories_are_never_touched_but_their_files_are_restored(project, target):
    for folder in (".", "vendor/lib"):
        project.machine.file(f"{folder}/code", "old")
        subprocess.run(
            "git init -q; git add code", shell=True, cwd=project.root / folder, check=True
        )
    before = project.files()

    project.turn(target.shell("echo new | tee code vendor/lib/code vendor/lib/extra"))
    project.rewind()

    assert project.files() == before


def test_ignored_files_are_restored_after_a_file_tool_and_never_deleted(project, target):
    project.machine.file(".gitignore", ".env\ncache/\n")
    secret = project.machine.file(".env", "A=1\n")
    project.machine.file("cache/precious", "data")
    before = project.files()

    project.turn(
        target.shell("touch x"), target.edit(secret, "A=1", "A=2"), target.shell("touch y")
    )
    project.turn(target.shell("rm .gitignore"))
    project.rewind(project.points()[0])

    assert project.files() == before


def test_a_private_folder_comes_back_private(project, target):
    project.machine.file("keys/one", "secret").parent.chmod(0o700)

    project.turn(target.shell("rm -r keys"))
    project.rewind()

    assert (project.root / "keys").stat().st_mode & 0o777 == 0o700


def test_the_model_forgets_an_undone_turn_and_hears_of_restored_files(project, provider, target):
    project.turn(target.write("kept", "1"), text="first")
    project.turn(target.write("gone", "2"), text="second")
    assert "+++ b/gone" in project.owning(lambda s: rewind.session_diff(s, project.config))

    project.rewind()
    project.rewind(project.points()[0], conversation=False)
    project.turn(text="third")

    told = "The user took back your changes to these files: kept"
    assert provider.requests[-1].user_texts == ["first", told, "third"]
    assert project.owning(lambda s: rewind.session_diff(s, project.config)) == ""


def test_a_turn_that_only_reads_takes_no_checkpoint(project, target):
    project.turn(target.read(project.machine.file("a", "1")))

    assert not (project.machine.agents_home / "checkpoints").exists()


UNDO = """
import asyncio
from dex_agents_cli_core.config.loading import default_config_path, load_config
from dex_agents_cli_core.session.journal.opening import open_journal
from dex_agents_cli_core.session.session import Session
from dex_agents_cli_core.session.undo import rewind, restoring

async def undo():
    config = load_config(default_config_path("example"), "example", "gpt-5.2")
    session = await Session.open(await open_journal("auto"), "s")
    session.ownership = await session.journal.own("s")
    plan = await rewind.plan_rewind(session, config, (await rewind.rewind_points(session))[-1])
    await rewind.apply_rewind(session, config, plan)

replace, done = restoring.os.replace, []

def replace_or_hang(source, target):
    done.append(target)
    if len(done) == 20:
        print("halfway", flush=True)
        input()
    replace(source, target)

restoring.os.replace = replace_or_hang
asyncio.run(undo())
"""


def test_an_undo_that_is_killed_halfway_finishes_on_resume_and_can_be_undone(project, target):
    for n in range(40):
        project.machine.file(f"f{n}", f"old {n}")
    before = project.files()
    project.turn(target.shell("for f in f*; do echo new $f > $f; done"))
    after = project.files()

    undo = project.machine.spawn("-c", UNDO, command=sys.executable, stdin=True)
    undo.wait_for("halfway")
    undo.kill()
    assert project.files() not in (before, after)
    resumed = project.machine.spawn("--resume", "s", stdin=True)
    wait_until(lambda: project.machine.events("s", "rewound"), "the undo to finish")
    resumed.wait(b"")

    assert project.files() == before
    project.rewind()
    assert project.files() == after
