import asyncio
import socket
import threading

import psutil
import pytest

from dex_agents_cli_core.tools import browser_actions, browser_launch
from dex_agents_cli_core.tools.base import ToolError

FORM = """<title>Order</title><form method=post action=/done target=_blank>
<label>Name <input name=action required></label><input type=password name=pin value=1234>
<select name=size><option>S<option value=l>Large</select><button name=submit>Send</button></form>
<a href=/done target=_blank>Next</a> <a href=mailto:a@public.test>Mail</a>
<p id=erase onclick="if (confirm('Sure?')) this.innerText = 'Erased'">Erase</p>
<p id=open onclick="window.open('/done')">Open</p>
<p id=blank onclick="document.open()">Blank</p>"""

REACH = """<script>
const place = "%s", url = `http://${place}/`;
const settled = source => new Promise(done => source.onerror = source.onload = source.onopen
  = source.onmessage = done);
const tag = name => document.documentElement.appendChild(
  Object.assign(document.createElement(name), {src: url}));
const inWorker = `fetch("${url}").finally(() => postMessage(1))`;
const peer = new RTCPeerConnection({iceServers: [{urls: "stun:127.0.0.1:%d"}]});
peer.createDataChannel("");
Promise.allSettled([
  fetch(url), fetch(`https://${place}/`), fetch("/bounce"),
  settled(tag("img")), settled(tag("iframe")), settled(new WebSocket(`ws://${place}/`)),
  settled(new Worker(URL.createObjectURL(new Blob([inWorker])))),
  new Promise(done => {
    peer.onicecandidate = event => event.candidate || done();
    peer.setLocalDescription();
    setTimeout(done, 1000);
  }),
]).then(() => document.title = "All tried");
</script>"""


def posts(site):
    return [request.body for request in site.requests if request.command == "POST"]


def test_filling_submitting_and_clicking(browser, new_site, resolver):
    site = new_site("public.test")
    url = site.page("/", FORM)
    site.page("/done", "<h1>Thanks</h1>")
    with pytest.raises(ToolError, match="No page is open"):
        browser.call("snapshot")
    assert browser.go(url).startswith(f"URL: {url}\nTitle: Order\n\n- document:\n  - text: Name")
    with pytest.raises(ToolError, match="field action is not valid"):
        browser.call("submit_form", selector="form")
    assert "Zoë" in browser.call("fill", selector='role=textbox[name="Name"]', value="Zoë")
    browser.call("fill", selector="select", value="Large")
    assert browser.propose("submit_form", selector="form").detail == (
        f"Submit form\nPage: {url}\nElement: <form>\nSends: POST {site.url}/done\n"
        "action = Zoë\npin = (hidden)\nsize = l"
    )
    assert 'heading "Thanks"' in browser.call("submit_form", selector="form")
    assert posts(site) == [b"action=Zo%EB&pin=1234&size=l"]

    browser.go(url)
    erased = browser.call("click", selector="#erase")
    assert "A dialog was accepted: Sure?" in erased
    assert "Erased" in erased
    assert 'heading "Thanks"' in browser.call("click", selector="text=Next")
    browser.go(url)
    opened = f"A new window was closed. It showed {site.url}/done"
    assert opened in browser.call("click", selector="#open") or browser.wait_for(opened)
    assert browser.call("click", selector="#blank").strip() == f"URL: {url}\nTitle:"
    assert "HTTP 404" in browser.go(f"{site.url}/missing")
    assert "[Cut at 50,000 characters" in browser.go(site.page("/long", "word " * 20_000))
    assert set(resolver.asked) == {"public.test"}, "it made a background connection"


def test_an_approval_holds_only_for_what_was_shown(browser, site, monkeypatch):
    url = site.page("/", FORM.replace("required", ""))
    browser.go(url)
    proposal = browser.propose("click", selector="button")
    browser.go(url)
    with pytest.raises(ToolError, match="page changed"):
        browser.call("click", proposal, selector="button")
    proposal = browser.propose("click", selector="button")
    browser.call("fill", selector="select", value="l")
    with pytest.raises(ToolError, match="page changed"):
        browser.call("click", proposal, selector="button")
    assert posts(site) == []

    for selector, message in [("a", "2 elements"), ("text=Mail", "only http"), ("[[", "selector")]:
        with pytest.raises(ToolError, match=message):
            browser.propose("click", selector=selector)
    monkeypatch.setattr(browser_actions, "ACTION_SECONDS", 0.1)
    with pytest.raises(ToolError, match="Nothing on the page matches #absent"):
        browser.propose("click", selector="#absent")


def test_a_page_reaches_only_what_was_approved(browser, new_site):
    public, private, approved = new_site("public.test"), new_site(), new_site()
    with socket.socket(type=socket.SOCK_DGRAM) as udp:
        udp.bind(("127.0.0.1", 0))
        for site in (public, approved):
            site.redirect("/bounce", private.url)
            browser.go(site.page("/", REACH % (private.place, udp.getsockname()[1])))
            assert f"blocked: {private.place} is a private" in browser.wait_for("All tried")
        with pytest.raises(BlockingIOError):
            udp.recv(1, socket.MSG_DONTWAIT)
    with pytest.raises(ToolError, match=f"led to {private.url}/.*navigate to that URL directly"):
        browser.go(f"{public.url}/bounce")
    browser.go(public.page("/link", f"<a href={private.url}>In</a>"))
    assert "navigate to that URL directly" in browser.call("click", selector="a")
    assert private.connections == 0

    # Once approved, the same requests arrive. Leaving for another site ends that.
    browser.go(private.page("/", "Private"))
    browser.go(approved.url)
    browser.wait_for("All tried")
    assert any(request.headers["Upgrade"] == "websocket" for request in private.requests)
    browser.go(f"{public.url}/link")
    before = len(private.requests)
    browser.go(public.url)
    browser.wait_for("All tried")
    assert len(private.requests) == before


def test_cookies_last_and_failures_are_survived(browser, new_site, site, closed_port):
    public = new_site("public.test")
    browser.go(public.page("/", "Hello", Set_Cookie="seen=1"))
    browser.go(site.page("/", "Private"))
    for url, message in [
        (f"http://127.0.0.1:{closed_port}/", "Could not connect"),
        (site.redirect("/file", "file:///nothing"), "ERR_UNSAFE_REDIRECT"),
        (site.page("/zip", "PK", "application/zip"), "ERR_ABORTED|Download"),
    ]:
        with pytest.raises(ToolError, match=message):
            browser.go(url)
    browser.go(public.page("/again", "Hello"))
    assert next(r for r in public.requests if r.path == "/again").headers["Cookie"] == "seen=1"
    with pytest.raises(ToolError, match="AUTH_CREDENTIALS"):
        browser.go(public.page("/login", "Who?", status=401, WWW_Authenticate="Basic realm=a"))
    assert not any("Authorization" in str(request.headers) for request in public.requests)

    reached, over = threading.Event(), threading.Event()
    site.pages["/slow"] = lambda request: (reached.set(), over.wait())

    async def interrupt():
        call = browser.caller.call(browser.tools["navigate"], url=f"{site.url}/slow")
        task = asyncio.create_task(call)
        await asyncio.to_thread(reached.wait, 60)
        task.cancel()
        await asyncio.wait([task])

    browser.run(interrupt())
    over.set()
    with pytest.raises(ToolError, match="No page is open"):
        browser.call("snapshot")
    assert "Private" in browser.go(site.url)

    for child in psutil.Process().children(recursive=True):
        if (
            "--remote-debugging-pipe" in child.cmdline()
            and child.parent().ppid() == psutil.Process().pid
        ):
            child.kill()
            break
    else:
        pytest.fail("Chromium was not found")
    with pytest.raises(ToolError):
        browser.call("snapshot")
    assert "Private" in browser.go(site.url)


def test_where_chromium_comes_from(caller, tmp_path, monkeypatch):
    own, system = tmp_path / "own", tmp_path / "system"
    monkeypatch.setattr(browser_launch, "SYSTEM_BROWSERS", [str(system)])

    def find(installer):
        monkeypatch.setattr(browser_launch, "INSTALL", ["/bin/sh", "-c", installer, str(own)])
        return asyncio.run(browser_launch.find_chromium(str(own), caller.context))

    with pytest.raises(ToolError, match=r"(?s)download failed.*offline"):
        find("echo offline >&2; exit 1")
    installer = 'touch "$0"; chmod +x "$0"'
    assert find(installer) == str(own)
    system.touch(0o700)
    assert find("exit 1") == str(own)
    own.unlink()
    assert (find(installer), own.exists()) == (str(system), False)
