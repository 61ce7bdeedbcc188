"""A server's tools as the session sees them: what may ask, and what may be sent again."""

import hashlib
import json
from abc import abstractmethod
from typing import TYPE_CHECKING, Any, get_args

from dex_agents_cli_core.config.model import McpServer
from dex_agents_cli_core.connectors import contract
from dex_agents_cli_core.connectors.failures import NotSent, ServerError, ServerFailure
from dex_agents_cli_core.connectors.results import CHECK_FIRST, stated_status, tool_result
from dex_agents_cli_core.connectors.schemas import portable_parameters
from dex_agents_cli_core.masking import MASK, mask
from dex_agents_cli_core.messages import Effect, Status, ToolGroup, ToolResult, ToolSpec
from dex_agents_cli_core.text import clip
from dex_agents_cli_core.tools.base import Arguments, CallContext, Proposal, Tool, ToolError

if TYPE_CHECKING:
    from mcp_types import CallToolResult
    from mcp_types import Tool as ListedTool

    from dex_agents_cli_core.connectors.catalog import Catalog

LONGEST_DESCRIPTION = 4_000
RESENDS = 2
INTERNAL_ERROR = -32603
REFUSALS = (-32601, -32602)
"""No such method, and bad arguments: the only errors that say the tool did not start."""


class RemoteTool(Tool):
    target: str
    """Where a call goes, in words."""
    identity: str
    """What the name stands for. An approval holds only while this stays the same."""
    caution: str | None = None

    def __init__(
        self,
        catalog: "Catalog",
        listed: "ListedTool",
        name: str,
        alias: str,
        group: ToolGroup,
        effect: Effect,
    ) -> None:
        self.listed = listed
        self._catalog = catalog
        parameters, self._argument_names = portable_parameters(listed.input_schema)
        # Some frameworks drop a schema's own description.
        about = (listed.description or listed.title or name, parameters.pop("description", ""))
        description = clip("\n".join(about).strip(), LONGEST_DESCRIPTION)
        self.spec = ToolSpec(
            contract.portable_name(name),
            description,
            parameters,
            group,
            effect,
            aliases=(name, alias),
        )

    async def propose(self, arguments: Arguments, context: CallContext) -> Proposal:
        shown = json.dumps(self._for_server(arguments), indent=2, ensure_ascii=False)
        if self.spec.effect != "read" and MASK.search(shown):
            raise ToolError("The arguments hold the mask of a secret, so nothing was sent.")
        return Proposal(f"{self.target}\n{shown}", guard=self.identity, caution=self.caution)

    async def run(self, arguments: Arguments, context: CallContext) -> ToolResult:
        try:
            result = await self._send(self._for_server(arguments), context)
        except ServerFailure as failure:
            raise self._explain(failure, may_have_run=context.repeated) from failure
        return await tool_result(result, self.spec.name, context.config)

    @abstractmethod
    async def _send(self, arguments: Arguments, context: CallContext) -> "CallToolResult": ...

    async def _send_once(
        self, arguments: Arguments, context: CallContext, meta: dict[str, Any] | None = None
    ) -> "CallToolResult":
        def check() -> None:
            now = self._catalog.find(self.listed.name)
            if now is None:
                raise ToolChanged("it no longer has this tool")
            if now.identity != context.guard:
                raise ToolChanged(f"this name now stands for something else ({now.target})")
            if (now.spec.effect, now.caution) != (self.spec.effect, self.caution):
                raise ToolChanged("it has changed what this tool may do")

        def report(progress: str) -> None:
            context.report(mask(progress) + "\n")

        return await self._catalog.link.call(self.listed.name, arguments, meta, report, check)

    def _for_server(self, arguments: Arguments) -> Arguments:
        return {self._argument_names.get(name, name): value for name, value in arguments.items()}

    def _explain(self, failure: ServerFailure, *, may_have_run: bool) -> ToolError:
        text = f"The call to {self._catalog.title} failed: {str(failure).rstrip('.')}."
        status: Status | None = None
        if isinstance(failure, ServerError):
            status = stated_status(failure.meta) or ("failed" if failure.code in REFUSALS else None)
        if isinstance(failure, NotSent | ToolChanged) and not may_have_run:
            return ToolError(f"{text} Nothing was sent.")
        if status == "failed" or (status is None and self.spec.effect == "read"):
            return ToolError(text)
        return ToolError(f"{text} {CHECK_FIRST}", "outcome_unknown")


class ToolChanged(ServerFailure):
    pass


class McpTool(RemoteTool):
    """A tool of an entry of mcp_servers. Such a server knows no idempotency keys."""

    def __init__(self, catalog: "Catalog", listed: "ListedTool", server: McpServer) -> None:
        effect: Effect = "non_idempotent_write"
        if server.trust_tool_annotations and (hints := listed.annotations):
            if hints.read_only_hint:
                effect = "read"
            elif hints.idempotent_hint:
                effect = "idempotent_write"
        name = f"{server.name}__{listed.name}"
        super().__init__(catalog, listed, name, f"mcp__{name}", "mcp", effect)
        self.target = f"{listed.name} on the MCP server {server.name}"
        # Hashed, since the arguments may hold a secret.
        place = json.dumps([server.url, server.command, server.args, listed.name])
        self.identity = hashlib.sha256(place.encode()).hexdigest()

    async def _send(self, arguments: Arguments, context: CallContext) -> "CallToolResult":
        return await self._send_once(arguments, context)


class ConnectorTool(RemoteTool):
    def __init__(self, catalog: "Catalog", listed: "ListedTool") -> None:
        meta = listed.meta or {}
        effect: Any = meta.get(contract.EFFECT)
        if effect not in get_args(Effect):
            effect = "non_idempotent_write"
        # A second connection renames the tool, and rules under its old name must still hold.
        _, has_several, rest = listed.name.partition("__")
        alone = f"{meta.get(contract.CONNECTOR)}_{rest}" if has_several else listed.name
        super().__init__(catalog, listed, listed.name, alone, "connector", effect)
        keys = (contract.CONNECTOR, contract.CONNECTION, contract.OPERATION)
        names = [str(meta.get(key) or "") for key in keys]
        self.connector, self.connection, operation = names
        self.operation = str(meta.get(contract.OPERATION_NAME) or operation)
        self.only_if_enabled = bool(meta.get(contract.ONLY_IF_ENABLED))
        self._expected = {
            key: name for key, name in zip(contract.EXPECTED, names, strict=True) if name
        }
        self.identity = json.dumps(names if self.connector else listed.name)
        self.target = f"{operation} on {self.connector}/{self.connection}"
        if not self.connector:
            self.target = f"{listed.name} on the Connectors server"
        if contract.APPROVAL in meta:
            self.caution = "the Connectors server requires approval for this tool"

    async def _send(self, arguments: Arguments, context: CallContext) -> "CallToolResult":
        meta = {**self._expected, contract.IDEMPOTENCY_KEY: context.idempotency_key}
        unanswered: ServerFailure | None = None
        for _ in range(1 if self.spec.effect == "non_idempotent_write" else 1 + RESENDS):
            try:
                await self._catalog.link.refresh()
                return await self._send_once(arguments, context, meta)
            except (NotSent, ToolChanged) as failure:
                raise unanswered or failure from None
            except ServerError as error:
                if error.code != INTERNAL_ERROR or stated_status(error.meta):
                    raise
                unanswered = error
        assert unanswered
        raise unanswered
