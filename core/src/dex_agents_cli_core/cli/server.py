"""The `server` subcommand: start, status, stop and token."""

import os
import socket
from contextlib import ExitStack
from urllib.parse import urlsplit

from msgspec.structs import replace

from dex_agents_cli_core.cli.invocation import Invocation
from dex_agents_cli_core.cli.printing import print_json, print_text, tell
from dex_agents_cli_core.config.problems import ConfigError
from dex_agents_cli_core.config.urls import check_url, is_exposed, is_loopback
from dex_agents_cli_core.errors import CommandError, UsageError
from dex_agents_cli_core.server import launch as launching
from dex_agents_cli_core.server import tokens
from dex_agents_cli_core.server.bootstrap import Server, ensure_server, server_status
from dex_agents_cli_core.server.dexcli import OTHER_WEB_PORT, dexcli_daemon
from dex_agents_cli_core.server.shared import is_server_url, origin_of


async def run(invocation: Invocation) -> int:
    match invocation.words:
        case ["start"]:
            await _start(invocation)
        case ["status"] | []:
            return await _status(invocation)
        case ["stop"]:
            await _stop(invocation)
        case ["token"]:
            _list_tokens(invocation)
        case ["token", "add", name]:
            _require_local(invocation)
            secret = tokens.add_token(name, read_only=invocation.arguments.read_only)
            _say(invocation, secret, name=name, token=secret)
            tell(f"This is the only time that {name}'s token is shown.")
        case ["token", "remove", name]:
            _require_local(invocation)
            tokens.remove_token(name)
            _say(invocation, f"Removed the token {name}.")
        case _:
            raise UsageError("Usage: server start|status|stop, or server token [add|remove NAME]")
    return 0


async def _start(invocation: Invocation) -> None:
    arguments, config = invocation.arguments, invocation.config
    _require_local(invocation)
    if arguments.listen or arguments.public_url or arguments.foreground:
        public_url = _public_url(arguments.public_url)
        host, port = _address(arguments.listen, public_url)
        daemon = launching.daemon_for(config)
        with ExitStack() as held:
            async with daemon.turn():
                if (old := launching.running(daemon)) and not old.is_managed:
                    raise CommandError(
                        f"The server is already running at {old.web_url}. "
                        f"Run {invocation.command} server stop first."
                    )
                await daemon.stop()
                fix = "choose another with --listen" if arguments.listen else OTHER_WEB_PORT
                listener = held.enter_context(launching.listen(host, port, fix))
                launch = await launching.launch_on(listener, config)
                launch = replace(launch, public_url=public_url, is_managed=False, pid=os.getpid())
                if not arguments.foreground:
                    await launching.start(daemon, launch, listener)
                elif life := daemon.claim():
                    await daemon.register(held.enter_context(life), launch.pid, launch)
            if arguments.foreground:
                await _serve_here(invocation, launch, listener)
                return
    await _describe(invocation, await ensure_server(config))


async def _serve_here(
    invocation: Invocation, launch: launching.Launch, listener: socket.socket
) -> None:
    from dex_agents_cli_core.diagnostics import start_logging
    from dex_agents_cli_core.server.main import serve

    tokens.local_token()
    daemon = launching.daemon_for(invocation.config)
    start_logging(daemon.name)
    tell(f"Serving at {launch.web_url}. {invocation.command} server status prints a link to it.")
    await serve(daemon, launch, listener)


async def _status(invocation: Invocation) -> int:
    status = await server_status(invocation.config)
    if status.server:
        await _describe(invocation, status.server)
        return 0
    _say(invocation, status.text, running=False, problem=status.problem)
    return 1


async def _stop(invocation: Invocation) -> None:
    _require_local(invocation)
    daemon = launching.daemon_for(invocation.config)
    async with daemon.turn():
        stopped = ["the server"] if await daemon.stop() else []
        if invocation.config.server == "auto" and await dexcli_daemon().stop():
            stopped.append("dexcli dev")
    text = f"Stopped {' and '.join(stopped)}." if stopped else "The server is not running."
    _say(invocation, text, stopped=bool(stopped))


async def _describe(invocation: Invocation, server: Server) -> None:
    link, pid = await server.page_url(), server.launch and server.launch.pid
    log = str(launching.daemon_for(invocation.config).log) if pid else None
    lines = [
        f"The server is running at {server.url}" + (f" (process {pid})." if pid else "."),
        f"Page:        {link}",
        "             The link signs one browser in, within ten minutes.",
        *([f"Connectors:  {server.connectors_url}"] if server.connectors_url else []),
        *([f"Log:         {log}"] if log else []),
    ]
    facts = {"url": server.url, "pid": pid, "link": link, "mcpUrl": server.mcp_url, "log": log}
    _say(invocation, "\n".join(lines), running=True, **facts)


def _list_tokens(invocation: Invocation) -> None:
    found = tokens.named_tokens()
    lines = [f"{t.name}  {'operates' if t.may_operate else 'only reads'}" for t in found]
    listed = [{"name": token.name, "permissions": token.permissions} for token in found]
    text = "\n".join(lines) or "No named tokens. server token add NAME makes one."
    _say(invocation, text, tokens=listed)


def _require_local(invocation: Invocation) -> None:
    if is_server_url(invocation.config.server):
        raise UsageError("dex.server names a shared server. Manage it on its own machine.")


def _public_url(url: str | None) -> str | None:
    if url is None:
        return None
    try:
        check_url(url, "")
    except ConfigError as error:
        raise UsageError(f"--public-url: {error.reason}") from error
    parts = urlsplit(url)
    if not is_server_url(url) or is_exposed(url) or parts.path.strip("/") or parts.query:
        raise UsageError("--public-url is an https URL with no path, such as https://example.com.")
    return origin_of(url)


def _address(text: str | None, public_url: str | None) -> tuple[str, int]:
    if text is None:
        return launching.LOOPBACK, launching.web_port()
    try:
        parts = urlsplit(f"//{text}")
        host, port = parts.hostname, parts.port
    except ValueError:
        host = port = None
    if not host or port is None:
        raise UsageError("--listen takes HOST:PORT, such as 127.0.0.1:8802 or [::1]:8802.")
    if not is_loopback(f"//{text}") and not (public_url or "").startswith("https:"):
        raise UsageError(
            "Beyond this machine, tokens need TLS. Put a proxy in front of the server, and name "
            "its https address with --public-url."
        )
    return host, port


def _say(invocation: Invocation, text: str, **facts: object) -> None:
    if invocation.arguments.output == "text":
        print_text(text)
    else:
        print_json(facts or {"text": text})
