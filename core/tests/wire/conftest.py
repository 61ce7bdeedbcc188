"""Drives each framework in this process, over HTTP, on each wire that it speaks."""

import asyncio
import os
import pkgutil

import pytest
from msgspec.structs import replace

from dex_agents_cli_core.harness import ModelError, StepSettings, Text, ToolReturn, ToolSpec, User

MODELS = {
    "builtin-chat": "openai/gpt-5.2",
    "builtin-responses": "openai/responses/gpt-5.2",
    "builtin-anthropic": "anthropic/claude-opus-5-5",
    "builtin-gemini": "gemini/gemini-3.5-flash",
    "openai_sdk-responses": "gpt-5.2",
    "pydantic_ai-chat": "openai-chat:gpt-5.2",
    "pydantic_ai-responses": "openai:gpt-5.2",
    "pydantic_ai-anthropic": "anthropic:claude-opus-5-5",
    "pydantic_ai-gemini": "google-gla:gemini-3.5-flash",
    "google_adk-gemini": "gemini-3.5-flash",
    "deepagents-responses": "openai:gpt-5.2",
    "deepagents-anthropic": "anthropic:claude-opus-5-5",
    "deepagents-gemini": "google_genai:gemini-3.5-flash",
}
SCHEMA = {
    "type": "object",
    "properties": {"path": {"type": "string"}, "limit": {"type": "integer"}},
    "required": ["path"],
}


class Conversation:
    def __init__(self, case, runner):
        self.case = case
        package, self.wire = case.split("-")
        self.spec = pkgutil.resolve_name(f"dex_agents_{package}_cli:SPEC")
        self.settings = StepSettings(MODELS[case], "Be {brief}.", "session-1", "/")
        self.tools = [ToolSpec(name, f"Does {name}.", SCHEMA) for name in ("look", "read", "write")]
        self.history = [User((Text("Hello"),))]
        self.deltas = []
        self.run = runner.run
        self.restart()

    def another(self, **settings):
        other = Conversation(self.case, self)
        other.settings = replace(self.settings, **settings)
        return other

    def configure(self, **settings):
        self.settings = replace(self.settings, **settings)

    def restart(self):
        self.harness = pkgutil.resolve_name(self.spec.factory)()

    async def astep(self):
        return await self.harness.step(self.history, self.tools, self.settings, self.deltas.append)

    def step(self):
        return self.run(self.astep())

    def round(self):
        """A step, after which each call gets a result, or else the user writes again."""
        reply = self.step()
        results = [ToolReturn(call.id, call.name, f"<system>{call.id}") for call in reply.calls]
        self.history += [reply, *(results or [User((Text("Go on"),))])]
        return reply

    def failure(self):
        with pytest.raises(Exception) as raised:
            self.step()
        return ModelError.from_exception(raised.value)

    def streamed(self, kind):
        return "".join(delta.text for delta in self.deltas if delta.kind == kind)


@pytest.fixture(scope="module")
def loop_runner():
    with asyncio.Runner() as runner:
        yield runner


@pytest.fixture(params=MODELS)
def conversation(request, converse):
    return converse(request.param)


@pytest.fixture
def converse(provider, loop_runner, monkeypatch, tmp_path):
    """Starts a conversation in one case of MODELS, with changed settings."""
    for name in list(os.environ):
        if name.startswith(("OPENAI", "ANTHROPIC", "GOOGLE", "GEMINI")) or "proxy" in name.lower():
            monkeypatch.delenv(name)
    for name, value in (provider.environment | {"HOME": str(tmp_path)}).items():
        # LiteLLM's own variable would hide a harness that ignores the documented one.
        if name != "GEMINI_API_BASE":
            monkeypatch.setenv(name, value)
    return lambda case, **settings: Conversation(case, loop_runner).another(**settings)
