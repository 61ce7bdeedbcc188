"""Holds a turn's answer to the JSON Schema that the caller gave."""

from typing import Any

from dex_agents_cli_core.errors import UsageError
from dex_agents_cli_core.session.events import Reminder
from dex_agents_cli_core.session.failure import TurnFailure
from dex_agents_cli_core.session.state import Turn

MOST_RETRIES = 3


def correction(turn: Turn) -> Reminder | None:
    """What to tell the model if its answer does not fit."""
    try:
        structured_answer(turn)
    except ValueError as problem:
        if turn.schema_retries >= MOST_RETRIES:
            raise TurnFailure(f"The answer does not match the output schema: {problem}") from None
        text = f"That does not match the schema: {problem}\nAnswer again, with only the JSON."
        return Reminder(text, "output_schema")
    return None


def structured_answer(turn: Turn) -> Any:
    """None if no schema was given. Raises ValueError with the mismatch."""
    schema = turn.message.options.output_schema
    if schema is None:
        return None
    from dex_agents_cli_core.output_schema import OutputSchema, json_in

    try:
        return OutputSchema(schema).check(json_in(turn.text))
    except UsageError as error:
        raise TurnFailure(str(error)) from error
