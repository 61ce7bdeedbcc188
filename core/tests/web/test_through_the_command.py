import re
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from dex_agents_cli_testing.provider import Call, Hold, Reply
from dex_agents_cli_testing.waiting import wait_until

BYPASS = ("--permissions", "bypass")
FORM = "<form method=post action=/done><input name=note><button>Send</button></form>"


def test_a_private_address_waits_for_a_person(machine, provider, site):
    provider.script(Call("fetch_web_page", {"url": site.page("/", "<h1>Hi</h1>")}), "Done.")
    result = machine.ask("go", "--permissions", "full-auto", code=3)
    assert ([call["detail"] for call in result["waiting"]], site.connections) == (
        [f"{site.url}/"],
        0,
    )
    machine.run("sessions", "approve", result["sessionId"]).expect()
    machine.run("--resume", result["sessionId"]).expect()
    assert provider.requests[-1].results[0].text.endswith("# Hi")


def test_bypass_covers_the_named_host_only(machine, provider, new_site):
    first, second = new_site(), new_site()
    provider.script(Call("fetch_web_page", {"url": first.redirect("/", second.url)}), "Done.")
    machine.ask("go", *BYPASS)
    assert "fetch that URL directly" in provider.requests[-1].results[0].text
    assert second.connections == 0


def test_a_turn_without_the_web_loads_none_of_it(machine, provider):
    provider.script("Done.")
    imports = machine.run("-p", "go", env={"PYTHONPROFILEIMPORTTIME": "1"}).expect().stderr
    assert "tools.browser\n" in imports
    assert not re.findall(r"playwright|markdownify|selectolax|web_addresses", imports)


@pytest.mark.parametrize("ending", ["exit", "kill"])
def test_the_browser_leaves_nothing_behind(machine, provider, site, chromium, ending):
    site.page("/done", "Thanks")
    hold = Hold("middle")
    provider.script(
        Call("browser_navigate", {"url": site.page("/", FORM)}),
        [
            Call("browser_fill", {"selector": "input", "value": "hi"}),
            Call("browser_click", {"selector": "button"}),
        ],
        Reply("Done.", hold=hold),
    )
    agent = machine.spawn("-p", "go", *BYPASS)
    hold.wait()
    assert "Thanks" in provider.requests[-1].results[-1].text
    assert [request.body for request in site.requests if request.body] == [b"note=hi"]

    folders = set()
    for process in machine.processes():
        with suppress(psutil.Error):
            if found := re.search(r"--user-data-dir=(\S+)/profile", " ".join(process.cmdline())):
                folders.add(Path(found[1]))
                assert machine.env["OPENAI_API_KEY"] not in process.environ().values()
    [folder] = folders
    if ending == "kill":
        agent.kill()
    else:
        hold.release()
        agent.wait().expect()
    machine.assert_no_processes()
    wait_until(lambda: not folder.exists(), "the profile's removal")
    assert not list(machine.home.rglob("*chrom*")) + list(machine.home.rglob("*pki"))
