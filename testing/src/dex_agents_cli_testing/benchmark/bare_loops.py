"""Each framework's own streaming tool loop with one file-reading tool, and no journal.

Run as `python -m dex_agents_cli_testing.benchmark.bare_loops HARNESS MODEL` in the workspace.
"""

import asyncio
import json
import os
import sys
from pathlib import Path
from typing import Any

PROMPT = "Read the notes."
NO_LIMIT = 1_000_000


async def read_file(path: str) -> str:
    """Read a text file."""
    return Path(path).read_text()


async def builtin(model: str) -> None:
    os.environ.update(LITELLM_LOCAL_MODEL_COST_MAP="True", LITELLM_MODE="PRODUCTION")
    import litellm

    schema = {"type": "object", "properties": {"path": {"type": "string"}}}
    tools = [{"type": "function", "function": {"name": "read_file", "parameters": schema}}]
    messages: list[Any] = [{"role": "user", "content": PROMPT}]
    while True:
        stream = await litellm.acompletion(
            model, messages, tools=tools, stream=True, stream_options={"include_usage": True}
        )
        response: Any = litellm.stream_chunk_builder([chunk async for chunk in stream])
        reply = response.choices[0].message
        if not reply.tool_calls:
            return
        messages.append(reply.model_dump(exclude_none=True))
        for call in reply.tool_calls:
            text = await read_file(**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": text})


async def openai_sdk(model: str) -> None:
    from agents import Agent, Runner, function_tool, set_tracing_disabled

    set_tracing_disabled(True)
    agent = Agent("agent", model=model, tools=[function_tool(read_file)])
    async for _ in Runner.run_streamed(agent, PROMPT, max_turns=NO_LIMIT).stream_events():
        pass


async def pydantic_ai(model: str) -> None:
    import pydantic_ai

    async def watch(_: object, events: Any) -> None:
        async for _ in events:
            pass

    pydantic_ai.BANNER_ENABLED = False
    limits = pydantic_ai.UsageLimits(request_limit=None)
    agent = pydantic_ai.Agent(model, tools=[read_file])
    await agent.run(PROMPT, usage_limits=limits, event_stream_handler=watch)


async def google_adk(model: str) -> None:
    from google.adk.agents import LlmAgent, RunConfig
    from google.adk.runners import InMemoryRunner
    from google.genai.types import UserContent

    runner = InMemoryRunner(LlmAgent(name="agent", model=model, tools=[read_file]))
    session = await runner.session_service.create_session(app_name=runner.app_name, user_id="me")
    config = RunConfig.model_validate({"streaming_mode": "sse", "max_llm_calls": NO_LIMIT})
    async for _ in runner.run_async(
        user_id="me", session_id=session.id, new_message=UserContent(PROMPT), run_config=config
    ):
        pass


async def deepagents(model: str) -> None:
    from deepagents import create_deep_agent
    from deepagents.backends import FilesystemBackend

    agent = create_deep_agent(model, backend=FilesystemBackend(Path.cwd(), virtual_mode=False))
    async for _ in agent.astream(
        {"messages": [{"role": "user", "content": PROMPT}]},
        {"recursion_limit": NO_LIMIT},
        stream_mode="messages",
    ):
        pass


async def claude_sdk(model: str) -> None:
    from claude_agent_sdk import ClaudeAgentOptions, query

    options = ClaudeAgentOptions(
        model=model,
        tools=["Read"],
        allowed_tools=["Read"],
        setting_sources=[],
        include_partial_messages=True,
        env={"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"},
    )
    async for _ in query(prompt=PROMPT, options=options):
        pass


LOOPS = {
    "builtin": builtin,
    "claude-sdk": claude_sdk,
    "openai-sdk": openai_sdk,
    "pydantic-ai": pydantic_ai,
    "deepagents": deepagents,
    "google-adk": google_adk,
}

if __name__ == "__main__":
    asyncio.run(LOOPS[sys.argv[1]](sys.argv[2]))
