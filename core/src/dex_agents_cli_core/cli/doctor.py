"""The `doctor` subcommand: tries each thing that the agent needs, and names each fix."""

import asyncio
import os
import shutil
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from typing import Literal, NamedTuple

from dex_agents_cli_core.cli.invocation import Invocation
from dex_agents_cli_core.cli.printing import print_json, print_text
from dex_agents_cli_core.errors import CommandError
from dex_agents_cli_core.extras import needing
from dex_agents_cli_core.masking import mask, protect
from dex_agents_cli_core.media.store import has_image
from dex_agents_cli_core.messages import Image, Text, User
from dex_agents_cli_core.models.failures import ModelError
from dex_agents_cli_core.models.link import ModelLink
from dex_agents_cli_core.models.routes import missing_key
from dex_agents_cli_core.models.seam import Route, StepSettings
from dex_agents_cli_core.server.bootstrap import server_status
from dex_agents_cli_core.session.requests import explain
from dex_agents_cli_core.session.undo.store import find_git
from dex_agents_cli_core.tools.sandbox import require_sandbox

CHECK_SECONDS = 60
LOW_DISK_BYTES = 100_000_000


class Finding(NamedTuple):
    check: str
    status: Literal["ok", "warning", "problem"]
    text: str


async def run(invocation: Invocation) -> int:
    findings = []
    for name, check, is_needed in _CHECKS:
        try:
            async with asyncio.timeout(CHECK_SECONDS):
                finding = Finding(name, "ok", await check(invocation))
        except (CommandError, TimeoutError) as error:
            text = mask(str(error)) or f"No answer in {CHECK_SECONDS} s. Check the address."
            finding = Finding(name, "problem" if is_needed else "warning", text)
        if not finding.text:
            continue
        findings.append(finding)
        if invocation.arguments.output == "text":
            print_text(f"{finding.status:8} {name:14} {finding.text}")
        if name == "configuration" and finding.status != "ok":
            break
    if invocation.arguments.output != "text":
        print_json([finding._asdict() for finding in findings])
    return int(any(finding.status == "problem" for finding in findings))


def _model(invocation: Invocation) -> tuple[str, Route]:
    model: str = invocation.arguments.model or invocation.config.model
    return model, invocation.spec.route(model)


async def _configuration(invocation: Invocation) -> str:
    path = invocation.config.path
    return (
        str(path) if path.exists() else f"The defaults. To change them: {invocation.command} init"
    )


async def _key(invocation: Invocation) -> str:
    _, route = _model(invocation)
    protect(route.key_variables)
    if problem := missing_key(route):
        raise CommandError(problem)
    found = [name for name in route.key_variables if os.environ.get(name)]
    return f"{found[0]} is set" if found else "The provider finds its own credentials"


async def _answers(invocation: Invocation) -> str:
    model, route = _model(invocation)
    if missing_key(route):
        raise CommandError(f"{model} cannot be tried without the key.")
    workspace = invocation.config.workspace
    settings = StepSettings(
        model, "Be brief.", "doctor", str(workspace if workspace.is_dir() else "/")
    )
    try:
        async with aclosing(ModelLink(invocation.spec)) as link:
            await link.step(route, [User((Text("Say OK."),))], (), settings, lambda _: None)
    except ModelError as error:
        fix = "Check the model's name, the key and any base URL variable."
        raise CommandError(f"{explain(error, route)}. {fix}") from error
    return f"{model} answered a test message"


async def _journal(invocation: Invocation) -> str:
    async with aclosing(await invocation.open_journal()) as journal:
        count = len(await journal.summaries())
    if shutil.disk_usage(os.path.expanduser("~")).free < LOW_DISK_BYTES:
        raise CommandError("The disk that holds ~/.dex is nearly full. Free some space.")
    where = "On this machine" if invocation.config.server == "auto" else invocation.config.server
    return f"{where}, sessions: {count:,}"


async def _server(invocation: Invocation) -> str:
    status = await server_status(invocation.config)
    if status.problem:
        raise CommandError(status.problem)
    return status.text


async def _sandbox(invocation: Invocation) -> str:
    await asyncio.to_thread(require_sandbox)
    return "A sandboxed command ran, so --permissions full-auto works"


async def _browser(invocation: Invocation) -> str:
    if not invocation.config.browser:
        return "Turned off"
    from playwright.async_api import async_playwright

    from dex_agents_cli_core.tools.browser_launch import installed_chromium

    async with async_playwright() as playwright:
        if found := installed_chromium(playwright.chromium.executable_path):
            return found
    raise CommandError("Install Chrome or Chromium, or the first browser tool will download one.")


async def _undo(invocation: Invocation) -> str:
    return find_git(invocation.config.workspace)


async def _mcp_servers(invocation: Invocation) -> str:
    if not (config := invocation.config).mcp_servers:
        return ""
    from dex_agents_cli_core.connectors.servers import Servers

    async with aclosing(Servers(config, lambda _: None, interactive=False)) as servers:
        servers.start_mcp_servers()
        for catalog in servers.catalogs:
            await catalog.link.settle(patient=True)
            if problem := catalog.link.problem:
                raise CommandError(f"Could not use {catalog.title}: {problem}. Check mcp_servers.")
        return f"Tools: {sum(len(catalog.tools) for catalog in servers.catalogs):,}"


async def _media(invocation: Invocation) -> str:
    if (config := invocation.config).media_store == "auto":
        return ""
    await has_image(Image("0" * 64, "image/png", 0), config)
    return f"{config.media_store} can be read"


async def _temporal(invocation: Invocation) -> str:
    if not (address := invocation.config.temporal):
        return ""
    with needing("temporalio", "dex.temporal"):
        from dex_agents_cli_core.workers.pool import connect

    await connect(address)
    return f"{address} answered"


# A check that is not needed only warns: the agent works without that part. One with nothing to
# say is for a part that is not configured.
_CHECKS: list[tuple[str, Callable[[Invocation], Awaitable[str]], bool]] = [
    ("configuration", _configuration, True),
    ("key", _key, True),
    ("model", _answers, True),
    ("journal", _journal, True),
    ("server", _server, False),
    ("sandbox", _sandbox, False),
    ("browser", _browser, False),
    ("undo", _undo, False),
    ("mcp", _mcp_servers, False),
    ("media", _media, False),
    ("temporal", _temporal, False),
]
