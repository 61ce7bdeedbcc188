"""One model reply from an ADK `LlmAgent`, whose callbacks supply the history and keep the reply."""

from collections.abc import Sequence
from contextlib import aclosing

import httpx
from google import genai
from google.adk.agents import LlmAgent, RunConfig
from google.adk.agents.callback_context import CallbackContext
from google.adk.agents.run_config import StreamingMode  # type: ignore[attr-defined]
from google.adk.models.google_llm import Gemini
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.adk.runners import Runner
from google.adk.sessions import InMemorySessionService
from google.adk.tools.base_tool import BaseTool
from google.genai import types

from dex_agents_cli_core.harness import (
    Assistant,
    Emit,
    HttpHarness,
    Message,
    StepSettings,
    ToolSpec,
    per_process,
    provider_client,
)
from dex_agents_google_adk_cli import route
from dex_agents_google_adk_cli.contents import StreamedReply, to_contents

_NAME = "agent"
_STREAMING = RunConfig(streaming_mode=StreamingMode.SSE)
# Gemini 2.5 takes a number of tokens where later models take a level.
_THINKING_BUDGETS = {"low": 2048, "medium": 8192, "high": 24576}


class _DeclaredTool(BaseTool):
    def __init__(self, spec: ToolSpec) -> None:
        super().__init__(name=spec.name, description=spec.description)
        self._declaration = types.FunctionDeclaration(
            name=spec.name, description=spec.description, parameters_json_schema=spec.parameters
        )

    def _get_declaration(self) -> types.FunctionDeclaration:
        return self._declaration


class AdkHarness(HttpHarness[Runner]):
    _system_prompt: str
    _contents: list[types.Content]
    _reply: StreamedReply

    def make_agent(self, tools: Sequence[ToolSpec], settings: StepSettings) -> Runner:
        model = route(settings.model).model
        self._system_prompt = settings.system_prompt
        agent = LlmAgent(
            name=_NAME,
            model=_gemini(model),
            tools=[_DeclaredTool(tool) for tool in tools],
            generate_content_config=types.GenerateContentConfig(
                thinking_config=_thinking(model, settings.reasoning_effort)
            ),
            before_model_callback=self._supply_history,
            after_model_callback=self._keep_reply,
        )
        return Runner(app_name=_NAME, agent=agent, session_service=InMemorySessionService())

    async def reply(self, agent: Runner, history: Sequence[Message], emit: Emit) -> Assistant:
        self._contents = to_contents(history)
        self._reply = StreamedReply(emit)
        session = await agent.session_service.create_session(app_name=_NAME, user_id=_NAME)
        events = agent.run_async(
            user_id=_NAME,
            session_id=session.id,
            new_message=types.UserContent("Continue."),
            run_config=_STREAMING,
        )
        try:
            async with aclosing(events):
                async for _ in events:
                    pass
        finally:
            await agent.session_service.delete_session(
                app_name=_NAME, user_id=_NAME, session_id=session.id
            )
        return self._reply.finished()

    def _supply_history(self, callback_context: CallbackContext, llm_request: LlmRequest) -> None:
        llm_request.contents = self._contents
        # As an `instruction`, braces in the prompt would be taken for template variables.
        llm_request.config.system_instruction = self._system_prompt or None

    def _keep_reply(
        self, callback_context: CallbackContext, llm_response: LlmResponse
    ) -> LlmResponse:
        """ADK sees a reply with no calls in its place, and so ends the run."""
        self._reply.add(llm_response)
        return LlmResponse(content=types.ModelContent("."), partial=llm_response.partial)


@per_process
def _gemini(model: str) -> Gemini:
    options = types.HttpOptions(httpx_async_client=provider_client(httpx))
    return Gemini(model=model, client=genai.Client(vertexai=False, http_options=options))


def _thinking(model: str, effort: str | None) -> types.ThinkingConfig | None:
    if not model.startswith("gemini"):
        return None
    config = types.ThinkingConfig(include_thoughts=True)
    if effort and model.startswith("gemini-2"):
        config.thinking_budget = _THINKING_BUDGETS[effort]
    elif effort:
        config.thinking_level = types.ThinkingLevel(effort.upper())
    return config
