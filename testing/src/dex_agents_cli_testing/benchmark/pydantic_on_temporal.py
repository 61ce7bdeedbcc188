"""A peer: Pydantic AI's own Temporal integration, with its defaults, a file tool and a shell.

`python -m ...pydantic_on_temporal ADDRESS ID` starts the workflow ID unless it exists, serves it
as its only worker, and prints its answer. Run it again after a kill to continue.
"""

import asyncio
import sys
from pathlib import Path

import pydantic_ai
from pydantic_ai.durable_exec.temporal import (
    PydanticAIPlugin,
    PydanticAIWorkflow,
    TemporalDurability,
)
from temporalio import workflow
from temporalio.client import Client
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.worker import UnsandboxedWorkflowRunner, Worker


async def read_file(path: str) -> str:
    """Read a text file."""
    return Path(path).read_text()


async def shell(command: str) -> str:
    """Run a shell command."""
    process = await asyncio.create_subprocess_shell(command, stdout=asyncio.subprocess.PIPE)
    return (await process.communicate())[0].decode()


agent = pydantic_ai.Agent(
    "openai:gpt-5.2",
    name="peer",
    tools=[read_file, shell],
    capabilities=[TemporalDurability()],
)


@workflow.defn
class Turn(PydanticAIWorkflow):
    __pydantic_ai_agents__ = (agent,)

    @workflow.run
    async def run(self, prompt: str) -> str:
        limits = pydantic_ai.UsageLimits(request_limit=None)
        return (await agent.run(prompt, usage_limits=limits)).output


async def main(address: str, name: str) -> None:
    pydantic_ai.BANNER_ENABLED = False
    client = await Client.connect(address, plugins=[PydanticAIPlugin()])
    # The sandbox would only slow the peer down.
    runner = UnsandboxedWorkflowRunner()
    async with Worker(client, task_queue=name, workflows=[Turn], workflow_runner=runner):
        join = WorkflowIDConflictPolicy.USE_EXISTING
        print(
            await client.execute_workflow(
                Turn.run, "Go.", id=name, task_queue=name, id_conflict_policy=join
            )
        )


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
