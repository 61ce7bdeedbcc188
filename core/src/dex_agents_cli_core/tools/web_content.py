"""Turns a download into what the model reads."""

import re
import sys

import webencodings  # type: ignore[import-untyped]

from dex_agents_cli_core.config.model import Config
from dex_agents_cli_core.masking import tool_environment
from dex_agents_cli_core.media.store import store_image
from dex_agents_cli_core.messages import ToolResult
from dex_agents_cli_core.processes import run_process
from dex_agents_cli_core.text import one_line
from dex_agents_cli_core.tools.arguments import counted
from dex_agents_cli_core.tools.base import ToolError
from dex_agents_cli_core.tools.web_download import Download
from dex_agents_cli_core.tools.web_limits import PAGE_CHARACTERS, beginning

HTML_TYPES = ("text/html", "application/xhtml+xml")
TEXT_TYPE = re.compile(r"text/.*|.*[/+-](json|ndjson|xml|yaml|toml|javascript|sh|sql)")
UNTELLING_TYPES = ("", "application/octet-stream")
DECLARED_CHARSET = re.compile(
    rb"<(?:meta\s[^<>]*?charset|\?xml\s[^<>]*?encoding)\s*=\s*[\"']?([\w:.-]+)", re.IGNORECASE
)


async def present(download: Download, config: Config) -> ToolResult:
    response, body = download.response, download.body
    kind = one_line(response.headers.get("content-type", "").partition(";")[0], 100).lower()
    heading = f"URL: {one_line(str(response.url), 2000)}"
    status = f"HTTP {response.status_code} {one_line(response.reason_phrase, 100)}".rstrip()
    size = counted(len(body), "byte")
    if response.is_success and kind.startswith("image/") and not TEXT_TYPE.fullmatch(kind):
        try:
            image = await store_image(body, response.url.path.rpartition("/")[2], config)
        except ValueError as error:
            raise ToolError(f"The {kind} response cannot be shown: {error}.") from error
        return ToolResult(f"{heading}\n\nAn image.", images=(image,), summary=f"image, {size}")
    text = await _text(download, kind)
    shown = f"It is {kind or 'binary data'} ({size}), which this tool cannot read."
    if text is not None:
        shown = beginning(text, PAGE_CHARACTERS) or "The page has no text."
    if not response.is_success:
        return ToolResult(f"{heading}\n{status}\n\n{shown}", "failed", summary=status)
    if text is None:
        return ToolResult(f"{heading}\n\n{shown}", "failed", summary=f"cannot read {kind}")
    return ToolResult(f"{heading}\n\n{shown}", summary=size)


async def _text(download: Download, kind: str) -> str | None:
    start = download.body[:4096]
    is_html = kind in HTML_TYPES or (
        not kind and start.lstrip().lower().startswith((b"<!doctype html", b"<html"))
    )
    if not (is_html or TEXT_TYPE.fullmatch(kind) or (kind in UNTELLING_TYPES and 0 not in start)):
        return None
    encoding = webencodings.lookup(download.response.charset_encoding or "")
    if not encoding and (is_html or "xml" in kind) and (found := DECLARED_CHARSET.search(start)):
        # A declaration that reads as ASCII cannot be UTF-16, whatever it says.
        encoding = webencodings.lookup(found[1].decode().lower().replace("utf-16", "utf-8"))
    text: str = webencodings.decode(download.body, encoding or "utf-8")[0]
    return await _markdown(text, str(download.response.url)) if is_html else text


async def _markdown(html: str, url: str) -> str:
    """In a process of its own: a parser that a hostile page keeps busy can then be ended."""
    output, errors = bytearray(), bytearray()
    ended = await run_process(
        [sys.executable, "-P", "-m", "dex_agents_cli_core.tools.web_markdown"],
        env=tool_environment(),
        cwd="/",
        stdin=f"{url}\n{html}".encode(),
        on_stdout=output.extend,
        on_stderr=errors.extend,
    )
    if ended.code:
        cause = errors.decode(errors="replace").strip().rpartition("\n")[2]
        raise ToolError(f"The page could not be read: {one_line(cause, 200) or ended.code}.")
    return output.decode()
