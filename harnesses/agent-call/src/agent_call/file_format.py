"""What a spec file may hold. Running this module prints its JSON Schema."""

import json
from collections.abc import Sequence
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from agent_call.spec import CallSettings, Count, Filled, Section, SpecError


class PromptPart(Section, frozen=True):
    """Exactly one key."""

    text: str | None = None
    file: Filled | None = None
    input: Filled | None = None

    def __post_init__(self) -> None:
        if sum(value is not None for value in msgspec.structs.astuple(self)) != 1:
            raise SpecError(f"a part takes exactly one of {', '.join(self.__struct_fields__)}")


class ContextPart(PromptPart, frozen=True):
    """Exactly one key."""

    dir: Filled | None = None


Prompt = str | Annotated[list[PromptPart], Meta(min_length=1)]


class Run(CallSettings, frozen=True):
    """The call. A key that is not listed here is reported as dropped."""

    prompt: Prompt
    agent: Filled | None = None
    strict: bool = False
    system_prompt: Prompt | None = None
    append_system_prompt: Prompt | None = None
    context: Sequence[ContextPart] = ()
    max_turns: Count | None = None


class Setup(msgspec.Struct, frozen=True):
    """Other tools keep their settings here. Only `harness` is read, as the default agent."""

    harness: Filled | None = None


class SpecFile(msgspec.Struct, frozen=True):
    """A file for `agent-call run`."""

    run: Run
    setup: Setup | None = None


def json_schema() -> dict[str, Any]:
    """The content of schemas/call-spec.schema.json."""
    schema = msgspec.json.schema(SpecFile)
    definitions = schema["$defs"]
    for name, definition in definitions.items():
        if name not in ("SpecFile", "Setup"):
            properties = definition["properties"]
            properties |= {key: _never_null(value) for key, value in properties.items()}
    del definitions["Run"]["additionalProperties"]
    for name in ("PromptPart", "ContextPart"):
        keys = ", ".join(definitions[name]["properties"])
        one_key = {"minProperties": 1, "maxProperties": 1, "x-expected": f"exactly one of {keys}"}
        definitions[name] |= one_key
    top = definitions.pop("SpecFile")
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **top, "$defs": definitions}


def _never_null(field: dict[str, Any]) -> dict[str, Any]:
    """None means "not given" in the library. In a file, a key is given or left out."""
    if field.get("default", ...) is not None:
        return field
    choices = [choice for choice in field["anyOf"] if choice != {"type": "null"}]
    return choices[0] if len(choices) == 1 else {"anyOf": choices}


if __name__ == "__main__":
    print(json.dumps(json_schema(), indent=2))
