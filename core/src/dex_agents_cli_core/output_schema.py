"""Holds an answer to the JSON Schema that the caller gave. Importing this loads jsonschema."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec
from jsonschema import Draft202012Validator, SchemaError, validators
from jsonschema.exceptions import best_match
from referencing import Registry
from referencing.exceptions import Unresolvable

from dex_agents_cli_core.errors import UsageError
from dex_agents_cli_core.text import clip


class OutputSchema:
    def __init__(self, schema: dict[str, Any]) -> None:
        """Raises UsageError if this is no schema."""
        try:
            kind = validators.validator_for(schema, default=Draft202012Validator)
            kind.check_schema(schema)
        except SchemaError as error:
            problem = f"at {error.json_path}, {clip(error.message, 500)}"
            raise UsageError(f"The output schema is invalid: {problem}") from None
        except (TypeError, AttributeError, ValueError, RecursionError):
            raise UsageError("The output schema is not a JSON Schema.") from None
        # With a registry of our own, a $ref is never fetched.
        self._validator = kind(schema, registry=Registry())

    def check(self, value: Any) -> Any:
        """Raises ValueError with the mismatch, or UsageError if the schema is at fault."""
        try:
            error = best_match(self._validator.iter_errors(value))
        except (Unresolvable, RecursionError, re.error) as failure:
            raise UsageError(f"The output schema cannot be applied: {failure}") from None
        if error:
            raise ValueError(f"at {error.json_path}, {clip(error.message, 500)}")
        return value


def json_in(answer: str) -> Any:
    """Raises ValueError if the answer holds no JSON."""
    problem = None
    for candidate in _candidates(answer):
        try:
            return msgspec.json.decode(candidate)
        except (msgspec.DecodeError, RecursionError) as error:
            problem = problem or error
    raise ValueError(f"it is not valid JSON ({problem})")


def _candidates(text: str) -> Iterator[str]:
    """Models put JSON in a code fence, or between sentences, however they are asked."""
    yield text
    for block in reversed(text.split("```")[1::2]):
        yield block.removeprefix("json").removeprefix("JSON")
    if opening := re.search(r"[{\[]", text):
        yield text[opening.start() : text.rfind("}" if opening[0] == "{" else "]") + 1]
