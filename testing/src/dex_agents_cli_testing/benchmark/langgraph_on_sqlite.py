"""A peer: LangGraph's tool loop, with each step committed to SQLite before the next one starts.

`python -m ...langgraph_on_sqlite` runs a new turn. With `resume`, it continues the last one.
"""

import subprocess
import sys
import uuid
from pathlib import Path

from langchain.agents import create_agent
from langchain_core.runnables import RunnableConfig
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite import SqliteSaver


def read_file(path: str) -> str:
    """Read a text file."""
    return Path(path).read_text()


def shell(command: str) -> str:
    """Run a shell command."""
    return subprocess.run(command, shell=True, capture_output=True, text=True).stdout


def main(resume: bool) -> None:
    thread = Path.home() / "thread"
    if not resume:
        thread.write_text(uuid.uuid4().hex)
    config: RunnableConfig = {
        "configurable": {"thread_id": thread.read_text()},
        "recursion_limit": 1_000_000,
    }
    with SqliteSaver.from_conn_string(str(Path.home() / "checkpoints.db")) as saver:
        model = ChatOpenAI(model="gpt-5.2", use_responses_api=False)
        agent = create_agent(model, [read_file, shell], checkpointer=saver)
        if resume:
            state = agent.invoke(None, config, durability="sync")
        else:
            prompt = {"role": "user", "content": "Go."}
            state = agent.invoke({"messages": [prompt]}, config, durability="sync")
    print(state["messages"][-1].text)


if __name__ == "__main__":
    main(sys.argv[1:] == ["resume"])
