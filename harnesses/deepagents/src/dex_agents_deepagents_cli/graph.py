"""Runs Deep Agents' graph up to the model's reply. One graph serves every session on a model."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any

from deepagents import FilesystemMiddleware, create_deep_agent
from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.callbacks import AsyncCallbackHandler
from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, SystemMessage
from langsmith import tracing_context

from dex_agents_cli_core.harness import per_process
from dex_agents_deepagents_cli.models import make_model

# The session compacts, pairs calls with results, runs subagents, offers write_todos and reports a
# refusal with its text.
_DONE_BY_THE_SESSION = (
    "SummarizationMiddleware",
    "PatchToolCallsMiddleware",
    "SubAgentMiddleware",
    "TodoListMiddleware",
    "ModelRefusalMiddleware",
)


@dataclass(frozen=True)
class Agent:
    graph: Any
    system_prompt: str
    options: dict[str, Any]

    async def respond(
        self, messages: Sequence[AnyMessage], listener: AsyncCallbackHandler
    ) -> AIMessage:
        try:
            with tracing_context(enabled=False):
                state, config = {"messages": messages}, {"callbacks": [listener]}
                await self.graph.ainvoke(state, config, context=self)
        except _Replied as replied:
            return replied.message
        raise AssertionError("the graph ended without asking the model")


class _Replied(Exception):
    def __init__(self, message: AIMessage) -> None:
        self.message = message


class _OneRequest(AgentMiddleware[Any, Any]):
    """Gives the model the session's prompt and tools, and leaves the graph with its reply."""

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        agent: Agent = request.runtime.context
        # Deep Agents has advice of its own for some models.
        advice = request.system_message.text.strip() if request.system_message else ""
        prompt = "\n\n".join(filter(None, (agent.system_prompt, advice)))
        system = SystemMessage(prompt) if prompt else None
        response = await handler(request.override(system_message=system, **agent.options))
        assert isinstance(response.result[0], AIMessage)
        raise _Replied(response.result[0])


class _Previews(FilesystemMiddleware[Any, Any]):
    """Shortens the messages that are marked as saved, and saves none under a name of its own."""

    name = "FilesystemMiddleware"

    def _check_eviction_needed(self, messages: list[AnyMessage]) -> tuple[bool, list[int]]:
        users = (message for message in messages if isinstance(message, HumanMessage))
        return any(user.additional_kwargs.get("lc_evicted_to") for user in users), []


@per_process
def make_graph(model_id: str) -> Any:
    idle = [type(name, (AgentMiddleware,), {})() for name in _DONE_BY_THE_SESSION]
    return create_deep_agent(make_model(model_id), middleware=[_Previews(), *idle, _OneRequest()])
