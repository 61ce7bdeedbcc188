"""Holds a turn's answer to the JSON Schema that the caller gave."""

import re
from typing import Any

import msgspec

from dex_agents_cli_core.errors import UsageError
from dex_agents_cli_core.session.events import Reminder
from dex_agents_cli_core.session.failure import TurnFailure
from dex_agents_cli_core.session.state import Turn
from dex_agents_cli_core.text import clip

MOST_RETRIES = 3

_FENCED = re.compile(r"```(?:json)?\s*(.*)```", re.DOTALL | re.IGNORECASE)


def check_output_schema(schema: object) -> dict[str, Any]:
    from jsonschema import SchemaError
    from jsonschema.validators import validator_for

    if not isinstance(schema, dict):
        raise UsageError("The output schema must be a JSON object.")
    try:
        validator_for(schema).check_schema(schema)
    except SchemaError as error:
        raise UsageError(
            f"The output schema is invalid at {error.json_path}: {error.message}"
        ) from error
    return schema


def correction(turn: Turn) -> Reminder | None:
    """What to tell the model if its answer does not fit."""
    try:
        structured_answer(turn)
    except ValueError as problem:
        if turn.schema_retries >= MOST_RETRIES:
            raise TurnFailure(
                f"The answer does not match the output schema: {problem}"
            ) from problem
        text = f"That does not match the schema: {problem}\nAnswer again, with only the JSON."
        return Reminder(text, "output_schema")
    return None


def structured_answer(turn: Turn) -> Any:
    """None if no schema was given. Raises ValueError with the mismatch."""
    schema = turn.message.options.output_schema
    if schema is None:
        return None
    from jsonschema.exceptions import best_match
    from jsonschema.validators import validator_for
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    fenced = _FENCED.fullmatch(turn.text.strip())
    try:
        value = msgspec.json.decode(fenced[1] if fenced else turn.text)
        # An empty registry, or a remote $ref would be fetched.
        error = best_match(validator_for(schema)(schema, registry=Registry()).iter_errors(value))
    except (msgspec.DecodeError, RecursionError) as problem:
        raise ValueError(f"it is not valid JSON ({problem})") from problem
    except Unresolvable as problem:
        raise TurnFailure(
            f"The output schema has a $ref that it does not hold: {problem}"
        ) from None
    if error:
        raise ValueError(f"at {error.json_path}, {clip(error.message, 500)}")
    return value
