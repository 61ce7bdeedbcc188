"""Has Deep Agents swap a very long message or result for a preview and the path of a file."""

from typing import Any

from deepagents import FilesystemMiddleware
from deepagents.backends.protocol import BackendProtocol, WriteResult
from langchain.tools.tool_node import ToolCallRequest
from langchain_core.messages import AnyMessage, HumanMessage, ToolMessage

from dex_agents_deepagents_cli.artifacts import LARGE_RESULTS, LONG_MESSAGES, save_artifact

# Deep Agents' own limits, in characters.
LONGEST_RESULT = 80_000
LONGEST_MESSAGE = 200_000


class _LargeResults(BackendProtocol):
    def __init__(self, session_id: str) -> None:
        self._session_id = session_id

    def write(self, file_path: str, content: str) -> WriteResult:
        path = save_artifact(self._session_id, LARGE_RESULTS, content)
        return WriteResult(path=path, error=None if path else "not saved")


def evicted(message: AnyMessage, session_id: str) -> AnyMessage:
    if isinstance(message, ToolMessage) and len(message.text) > LONGEST_RESULT:
        middleware: Any = FilesystemMiddleware(backend=_LargeResults(session_id))
        call: Any = {"name": message.name, "id": message.tool_call_id, "args": {}}
        request = ToolCallRequest(call, None, {}, None)  # type: ignore[arg-type]
        preview: ToolMessage = middleware.wrap_tool_call(request, lambda _: message)
        return preview
    if isinstance(message, HumanMessage) and len(message.text) > LONGEST_MESSAGE:
        text = "\n".join(b["text"] for b in message.content_blocks if b["type"] == "text")
        # The graph's FilesystemMiddleware writes the preview of a message with this mark.
        message.additional_kwargs["lc_evicted_to"] = save_artifact(session_id, LONG_MESSAGES, text)
    return message
