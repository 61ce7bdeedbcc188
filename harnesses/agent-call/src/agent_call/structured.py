"""Checks an answer against the spec's JSON Schema, whichever agent gave it."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec
from jsonschema import Draft202012Validator, SchemaError, validators
from jsonschema.exceptions import best_match
from referencing import Registry
from referencing.exceptions import Unresolvable

from agent_call.parsing import ParsedOutput, decode_json
from agent_call.spec import SpecError


class OutputSchema:
    def __init__(self, schema: dict[str, Any]) -> None:
        try:
            kind = validators.validator_for(schema, default=Draft202012Validator)
            kind.check_schema(schema)
        except SchemaError as error:
            path = "".join(f".{part}" for part in error.absolute_path)
            raise SpecError(f"output.schema{path}: {error.message}") from None
        except (TypeError, AttributeError, ValueError, RecursionError):
            raise SpecError("output.schema: this is not a JSON Schema") from None
        # With a registry of our own, a $ref is never fetched.
        self._validator = kind(schema, registry=Registry())

    def value_in(self, parsed: ParsedOutput) -> Any:
        """The agent's structured answer. Raises ValueError, with the cause, if none fits."""
        value = parsed.structured if parsed.structured is not None else _json_in(parsed.text or "")
        try:
            error = best_match(self._validator.iter_errors(value))
        except (Unresolvable, RecursionError, re.error) as failure:
            raise ValueError(f"the schema cannot be applied: {failure}") from None
        if error:
            raise ValueError(f"the answer breaks the schema at {error.json_path}: {error.message}")
        return value


def _json_in(text: str) -> Any:
    for candidate in _candidates(text):
        try:
            return decode_json(candidate)
        except (msgspec.DecodeError, RecursionError):
            continue
    raise ValueError("the answer holds no JSON value")


def _candidates(text: str) -> Iterator[str]:
    """Models put JSON in a code fence, or between sentences, however they are asked."""
    yield text
    for block in reversed(text.split("```")[1::2]):
        yield block.removeprefix("json").removeprefix("JSON")
    if opening := re.search(r"[{\[]", text):
        yield text[opening.start() : text.rfind("}" if opening[0] == "{" else "]") + 1]
    # A bracket in the sentence before it, such as a citation, hides an object.
    yield text[text.find("{") : text.rfind("}") + 1]
