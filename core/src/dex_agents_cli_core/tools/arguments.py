"""Declares a built-in tool's arguments and checks a call against them."""

from typing import Any

from dex_agents_cli_core.tools.base import Arguments, ToolError

KINDS = {
    "string": (str, "a string"),
    "integer": (int, "an integer"),
    "boolean": (bool, "true or false"),
}


def parameters(*required: str, **properties: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(required)}


def parameter(kind: str, description: str, **bounds: int) -> dict[str, Any]:
    return {"type": kind, "description": description, **bounds}


def checked(arguments: Arguments, schema: dict[str, Any]) -> Arguments:
    """The arguments without nulls, which models send for options that they do not use."""
    known = schema["properties"]
    given = {name: value for name, value in arguments.items() if value is not None}
    if unknown := given.keys() - known.keys():
        raise ToolError(
            f"Unknown argument {min(unknown)[:80]!r}. The tool takes: {', '.join(known) or 'none'}."
        )
    for name in schema["required"]:
        if name not in given:
            raise ToolError(f"The argument {name!r} is required.")
    return {name: _checked_value(name, value, known[name]) for name, value in given.items()}


def _checked_value(name: str, value: object, rule: dict[str, Any]) -> object:
    kind, wanted = KINDS[rule["type"]]
    if kind is int and isinstance(value, float) and value.is_integer():
        value = int(value)
    if type(value) is not kind:
        raise ToolError(f"The argument {name!r} must be {wanted}.")
    if "minimum" in rule and value < rule["minimum"]:
        raise ToolError(f"The argument {name!r} must be at least {rule['minimum']}.")
    if "maximum" in rule and value > rule["maximum"]:
        raise ToolError(f"The argument {name!r} must be at most {rule['maximum']}.")
    return value


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"
