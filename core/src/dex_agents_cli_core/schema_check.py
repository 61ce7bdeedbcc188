"""Check data against a shipped JSON Schema, and say the first problem in plain words.

A subschema may carry `"x-expected": "a host and port, such as db:7233"`. It completes the sentence
"this must be ..." when that subschema's type, pattern or combination fails.
Messages never repeat a text value, which may be a secret.
"""

import json
import re
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from jsonschema import ValidationError

_ERRORS_COMPARED = 50
_TYPE_WORDS = {
    "object": "a mapping (key: value)",
    "array": "a list, such as [a, b]",
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "null": "null",
}
_BOUND_WORDS = {
    "minimum": "be at least {}",
    "maximum": "be at most {}",
    "exclusiveMinimum": "be more than {}",
    "exclusiveMaximum": "be less than {}",
    "minLength": "have at least {} characters",
    "maxLength": "have at most {} characters",
    "minItems": "have at least {} entries",
    "maxItems": "have at most {} entries",
    "minProperties": "have at least {} keys",
    "maxProperties": "have at most {} keys",
}


class Problem(NamedTuple):
    pointer: str
    message: str


def json_pointer(*parts: str | int) -> str:
    return "".join("/" + str(part).replace("~", "~0").replace("/", "~1") for part in parts)


def pointer_parts(pointer: str) -> list[str]:
    return [part.replace("~1", "/").replace("~0", "~") for part in pointer.split("/")[1:]]


def quoted(text: str) -> str:
    """Someone's text, short and safe for one line of a terminal."""
    shown = text if len(text) <= 200 else text[:200] + "..."
    return json.dumps(shown, ensure_ascii=not shown.isprintable())


def schema_file(name: str) -> Path:
    return Path(__file__).parent / "schemas" / f"{name}.schema.json"


def first_problem(data: Any, schema_name: str) -> Problem | None:
    """Check against schemas/NAME.schema.json. The problem nearest the top of the data wins."""
    errors = islice(_validator(schema_name).iter_errors(data), _ERRORS_COMPARED)
    explained = [_explain(error) for error in errors]
    if not explained:
        return None
    path, message = min(explained, key=lambda found: _position(data, found[0]))
    return Problem(json_pointer(*path), message)


@cache
def _validator(schema_name: str) -> Any:
    from jsonschema import Draft202012Validator, validators
    from referencing import Registry
    from referencing.jsonschema import DRAFT202012

    @cache
    def shipped(uri: str) -> Any:
        schema = json.loads(schema_file(Path(uri).name.removesuffix(".schema.json")).read_bytes())
        # With it, jsonschema would go back to its stock validator on following a reference.
        schema.pop("$schema", None)
        return DRAFT202012.create_resource(schema)

    keywords = {"pattern": _pattern, "uniqueItems": _unique_items}
    strict = validators.extend(Draft202012Validator, keywords)  # type: ignore[no-untyped-call]
    registry: Any = Registry(retrieve=shipped)  # type: ignore[call-arg]
    return strict(shipped(schema_name).contents, registry=registry)


def _pattern(_validator: Any, pattern: str, value: Any, _schema: Any) -> Iterator[Exception]:
    """Python's $ also matches before a final newline; JSON Schema's does not."""
    from jsonschema import ValidationError

    if isinstance(value, str) and not re.search(re.sub(r"(?<!\\)\$$", r"\\Z", pattern), value):
        yield ValidationError("pattern")


def _unique_items(_validator: Any, unique: bool, value: Any, _schema: Any) -> Iterator[Exception]:
    """Points at the repeat, and stays linear where jsonschema compares every pair."""
    from jsonschema import ValidationError

    seen = set()
    for index, item in enumerate(value if unique and isinstance(value, list) else ()):
        if (text := json.dumps(item, sort_keys=True)) in seen:
            yield ValidationError("uniqueItems", path=[index])
        seen.add(text)


def _position(data: Any, path: Iterable[str | int]) -> list[float]:
    """Children sort before their parent: a misspelt key explains a missing one."""
    position: list[float] = []
    for part in path:
        position.append(list(data).index(part) if isinstance(data, dict) else int(part))
        data = data[part]
    return [*position, float("inf")]


def _explain(error: "ValidationError") -> tuple[list[str | int], str]:
    path = list(error.absolute_path)
    schema: dict[str, Any] = error.schema if isinstance(error.schema, dict) else {}
    keyword = str(error.validator)
    value: Any = error.instance
    rule: Any = error.validator_value
    expected = schema.get("x-expected")
    if keyword in ("anyOf", "oneOf") and (branch := _meant_branch(error)):
        return _explain(branch)
    if "propertyNames" in list(error.absolute_schema_path)[-2:] and isinstance(value, str):
        return [*path, value], f"this key must be {expected or 'a valid name'}."
    if keyword == "additionalProperties":
        known, patterns = schema.get("properties", {}), schema.get("patternProperties", {})
        key = next(
            k for k in value if k not in known and not any(re.search(p, k) for p in patterns)
        )
        return [*path, key], "unknown key. " + _suggestion(key, list(known))
    if keyword == "required":
        missing = next(key for key in rule if key not in value)
        return path, f"{quoted(missing)} is missing. Add it."
    if keyword == "dependentRequired":
        key, missing = next((k, m) for k in rule if k in value for m in rule[k] if m not in value)
        return [*path, key], f"this needs {quoted(missing)} beside it. Add that, or remove this."
    if keyword == "uniqueItems":
        return path, "this entry is repeated. Remove it."
    if value is None and path:
        tilde = ' For the text ~, write "~".' if schema.get("type") == "string" else ""
        return path, f"this has no value. Give it one, or remove it.{tilde}"
    if keyword == "type":
        types = [rule] if isinstance(rule, str) else rule
        wanted = expected or " or ".join(_TYPE_WORDS[name] for name in types)
        return path, f"this must be {wanted}.{_type_fix(value, types)}"
    if expected:
        return path, f"this must be {expected}."
    if keyword in ("enum", "const"):
        choices = ", ".join(map(json.dumps, rule if keyword == "enum" else [rule]))
        return path, f"this must be one of {choices}."
    if keyword in ("minLength", "minItems", "minProperties") and rule == 1:
        return path, "this is empty. Fill it in, or remove it."
    if keyword in _BOUND_WORDS:
        return path, f"this must {_BOUND_WORDS[keyword].format(rule)}."
    if keyword == "pattern":
        return path, f"this must match {rule}."
    return path, "this is not allowed here. Remove it, or check its form."


def _meant_branch(error: "ValidationError") -> "ValidationError | None":
    """The error of the only alternative that takes this type of value, if there is just one."""
    branches: dict[Any, list[ValidationError]] = {}
    for cause in error.context or ():
        branches.setdefault(cause.relative_schema_path[0], []).append(cause)
    fitting = [
        causes[0]
        for causes in branches.values()
        if not any(cause.validator == "type" and not cause.relative_path for cause in causes)
    ]
    return fitting[0] if len(fitting) == 1 else None


def _suggestion(key: str, known: list[str]) -> str:
    from difflib import get_close_matches

    by_lower_case = {name.lower(): name for name in known}
    if close := get_close_matches(key[:100].lower(), by_lower_case, n=1, cutoff=0.7):
        return f"Did you mean {quoted(by_lower_case[close[0]])}?"
    return f"Remove it, or use one of: {', '.join(known)}." if known else "Remove it."


def _type_fix(value: Any, types: list[str]) -> str:
    if isinstance(value, str) and "boolean" in types:
        return " Write it without quotes; yes, no, on and off are text in YAML 1.2."
    if isinstance(value, str) and {"integer", "number"} & set(types):
        return " Write only digits, without quotes."
    if "string" in types and not isinstance(value, str):
        return " If it is meant as text, put it in quotes."
    return ""
