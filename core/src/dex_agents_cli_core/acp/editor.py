"""The editor, as one session sees it."""

import uuid
from dataclasses import dataclass

from acp.connection import Connection
from acp.schema import ClientCapabilities

from dex_agents_cli_core.acp.channel import Channel, Json
from dex_agents_cli_core.acp.content import plain, text_block
from dex_agents_cli_core.masking import mask
from dex_agents_cli_core.text import printable


@dataclass
class Editor:
    channel: Channel
    connection: Connection
    capabilities: ClientCapabilities
    session_id: str

    @property
    def has_forms(self) -> bool:
        elicitation = self.capabilities.elicitation
        return elicitation is not None and elicitation.form is not None

    def update(self, update: Json) -> None:
        params = {"sessionId": self.session_id, "update": update}
        self.channel.post({"method": "session/update", "params": params})

    async def request(self, method: str, params: Json) -> object:
        return await self.connection.send_request(method, {"sessionId": self.session_id} | params)

    def warn(self, text: str) -> None:
        text, abilities = printable(mask(text)), self.capabilities.session
        if abilities and abilities.notices is not None:
            self.update({"sessionUpdate": "notice", "severity": "warning", "title": text})
        else:
            self.update(aside(text))


def chunk(speaker: str, content: Json, message_id: str) -> Json:
    return {"sessionUpdate": f"{speaker}_chunk", "content": content, "messageId": message_id}


def new_message_id() -> str:
    return str(uuid.uuid4())


def message(markdown: str) -> Json:
    """Blank lines keep it apart in an editor that joins messages."""
    return chunk("agent_message", text_block(f"\n\n{markdown}\n\n"), new_message_id())


def aside(text: str) -> Json:
    """Our own words, set off from the model's."""
    return message(f"> {plain(' '.join(text.split()))}")
