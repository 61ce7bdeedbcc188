"""Read one YAML 1.2 or JSON document as plain JSON data, within limits.

PyYAML only parses. Its own resolver and constructor follow YAML 1.1, where `no` is false, `1:30`
is 90 and a repeated key wins, so the values are built here from its events.
"""

import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NoReturn

import yaml

from dex_agents_cli_core.schema_check import json_pointer, pointer_parts, quoted

MAX_BYTES = 1024 * 1024
MAX_DEPTH = 64
MAX_VALUES = 200_000

_Path = tuple[str | int, ...]
_Lines = dict[int, dict[str, int]]
"""For each mapping or list, by id: the line of each key or index."""

_CORE_TAG = "tag:yaml.org,2002:"
_CORE_SCALAR = (
    r"(?P<null>null|Null|NULL|~|)"
    r"|(?P<bool>true|True|TRUE|false|False|FALSE)"
    r"|(?P<int>[-+]?[0-9]+|0o[0-7]+|0x[0-9a-fA-F]+)"
    r"|(?P<float>[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?"
    r"|[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN))"
)
_MAX_NUMBER_LENGTH = 400
_TOO_DEEP = f"values are nested more than {MAX_DEPTH} deep. Flatten them."
_TOO_MANY = f"there are more than {MAX_VALUES:,} values, counting what aliases repeat."
_NOT_FINITE = "this number is too large or not finite. Quote it if it is text."
_REPEATED = "this key is repeated. Keep one of the two."
_SYNTAX_FIXES = {
    "cannot start any token": "Indent with spaces, not tabs; quote text that starts with @ ` or %.",
    "tab character": "Indent with spaces, not tabs.",
    "mapping values are not allowed": 'Check the indentation, and quote text that holds ": ".',
    "escape": "Put text with backslashes in single quotes.",
    "hexdecimal": "Put text with backslashes in single quotes.",
    "expected ':'": "Write each setting as key: value, with a space after the colon.",
}


class YamlError(Exception):
    def __init__(self, message: str, line: int | None = None, pointer: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.line = line
        self.pointer = pointer


@dataclass(frozen=True)
class Document:
    data: Any
    """None for an empty file. An alias is the same object as its anchor."""
    source: bytes

    def line_of(self, pointer: str) -> int | None:
        return find_line(self.source, pointer)


def find_line(source: bytes, pointer: str) -> int | None:
    """The line of the value at a JSON Pointer, or of its nearest ancestor that exists."""
    builder = _Builder(source, math.inf)
    try:
        value = builder.document()
    except YamlError:
        return None  # JSON that PyYAML cannot follow, such as an escaped surrogate pair.
    line = builder.first_line
    for part in pointer_parts(pointer):
        lines = builder.lines.get(id(value), {})
        if part not in lines:
            break
        line = lines[part]
        value = value[int(part) if isinstance(value, list) else part]
    return line


def parse_yaml(source: bytes, *, max_bytes: int = MAX_BYTES) -> Document:
    """Raises YamlError. `max_bytes` also bounds the text after aliases are expanded."""
    if len(source) > max_bytes:
        raise YamlError(f"the file is larger than the limit of {max_bytes:,} bytes.")
    try:
        # All JSON is YAML 1.2, but PyYAML refuses some of it and changes line separators in it.
        pairs = json.loads(source, object_pairs_hook=tuple, parse_constant=str)
    except (ValueError, RecursionError):
        return Document(_Builder(source, max_bytes).document(), source)
    return Document(_from_json(pairs, (), iter(range(MAX_VALUES))), source)


def _from_json(value: Any, path: _Path, allowance: Iterator[int]) -> Any:
    def refuse(message: str, *key: str) -> NoReturn:
        raise YamlError(message, None, json_pointer(*path, *key))

    if next(allowance, None) is None:
        refuse(_TOO_MANY)
    if isinstance(value, tuple | list) and len(path) >= MAX_DEPTH:
        raise YamlError(_TOO_DEEP)
    if isinstance(value, list):
        return [_from_json(item, (*path, index), allowance) for index, item in enumerate(value)]
    if isinstance(value, tuple):
        mapping = {}
        for key, item in value:
            if _from_json(key, path, allowance) in mapping:
                refuse(_REPEATED, key)
            mapping[key] = _from_json(item, (*path, key), allowance)
        return mapping
    if isinstance(value, float) and not math.isfinite(value):
        refuse(_NOT_FINITE)
    if isinstance(value, str) and re.search("[\ud800-\udfff]", value):
        refuse("this text holds half of a surrogate pair. Remove it.")
    return value


@dataclass(frozen=True)
class _Anchored:
    value: Any
    values: int
    characters: int
    depth: int


class _Builder:
    def __init__(self, source: bytes, max_characters: float) -> None:
        self._source = source
        self._events = yaml.parse(source, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
        self._max_characters = max_characters
        self._anchors: dict[str, _Anchored] = {}
        self._values = self._characters = self._deepest = 0
        self.lines: _Lines = {}
        self.first_line: int | None = None

    def document(self) -> Any:
        self._next()
        if isinstance(self._next(), yaml.StreamEndEvent):
            return None
        root = self._next()
        self.first_line = _line(root)
        data = self._value(root, ())
        self._next()
        # A closing "---" with nothing after it starts a document that says nothing.
        while not isinstance(event := self._next(), yaml.StreamEndEvent):
            is_marker = isinstance(event, yaml.DocumentStartEvent | yaml.DocumentEndEvent)
            if not is_marker and getattr(event, "value", None) != "":
                _refuse("a second document starts here. Remove the --- above it.", event, ())
        return data

    def _next(self) -> Any:
        try:
            return next(self._events)
        except yaml.MarkedYAMLError as error:
            raise _syntax_error(error) from None
        except yaml.reader.ReaderError as error:
            line = self._source.count(b"\n", 0, error.position) + 1
            message = f"this is not plain text ({error.reason}). Save the file as UTF-8."
            raise YamlError(message, line) from None

    def _value(self, event: Any, path: _Path) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, path)
        values, characters, deepest = self._values, self._characters, self._deepest
        self._deepest = 0
        if isinstance(event, yaml.ScalarEvent):
            self._count(event, path, 1, len(event.value), 0)
            value = _scalar(event, path)
        else:
            self._count(event, path, 1, 0, 1)
            value = self._collection(event, path)
        if event.anchor:
            self._anchors[event.anchor] = _Anchored(
                value,
                self._values - values,
                self._characters - characters,
                self._deepest - len(path),
            )
        self._deepest = max(deepest, self._deepest)
        return value

    def _alias(self, event: Any, path: _Path) -> Any:
        anchored = self._anchors.get(event.anchor)
        if anchored is None:
            _refuse(
                "no finished value above has this anchor. Quote text that starts with *.",
                event,
                path,
            )
        self._count(event, path, anchored.values, anchored.characters, anchored.depth)
        return anchored.value

    def _count(self, event: Any, path: _Path, values: int, characters: int, depth: int) -> None:
        self._values += values
        self._characters += characters
        self._deepest = max(self._deepest, len(path) + depth)
        if self._deepest > MAX_DEPTH:
            _refuse(_TOO_DEEP, event, ())
        if self._values > MAX_VALUES:
            _refuse(_TOO_MANY, event, path)
        if self._characters > self._max_characters:
            _refuse(f"aliases expand past {self._max_characters:,} characters.", event, path)

    def _collection(self, start: Any, path: _Path) -> Any:
        is_list = isinstance(start, yaml.SequenceStartEvent)
        if start.tag not in (None, "!", _CORE_TAG + ("seq" if is_list else "map")):
            _refuse(f"the tag {quoted(start.tag)} is not supported. Remove it.", start, path)
        self._anchors.pop(start.anchor, None)
        collection: Any = [] if is_list else {}
        lines = self.lines[id(collection)] = {}
        while not isinstance(event := self._next(), yaml.CollectionEndEvent):
            if is_list:
                lines[str(len(collection))] = _line(event)
                collection.append(self._value(event, (*path, len(collection))))
                continue
            key = self._key(event, path)
            if key in collection:
                _refuse(f"{_REPEATED} The first is on line {lines[key]}.", event, (*path, key))
            lines[key] = _line(event)
            collection[key] = self._value(self._next(), (*path, key))
        return collection

    def _key(self, event: Any, path: _Path) -> str:
        """JSON's keys are text, so `404:` is the key "404"."""
        if isinstance(event, yaml.ScalarEvent):
            if event.value == "<<" and not event.style:
                _refuse("YAML 1.2 has no << merge. Write the keys out.", event, path)
            event.tag = event.tag or _CORE_TAG + "str"
        key = None if isinstance(event, yaml.CollectionStartEvent) else self._value(event, path)
        if not isinstance(key, str):
            _refuse("a key must be text. Quote a value that starts with { or [.", event, path)
        return key


def _scalar(event: Any, path: _Path) -> Any:
    text: str = event.value
    if event.tag in ("!", _CORE_TAG + "str") or (event.tag is None and event.style):
        return text
    match = re.fullmatch(_CORE_SCALAR, text)
    kind = match.lastgroup if match else "str"
    if event.tag == _CORE_TAG + "float" and kind == "int":
        kind = "float"
    if event.tag not in (None, f"{_CORE_TAG}{kind}"):
        _refuse(
            "this value has a tag that does not apply. Quote text that starts with !.", event, path
        )
    if kind == "str":
        return text
    if kind == "null":
        return None
    if kind == "bool":
        return text.lower() == "true"
    if len(text) > _MAX_NUMBER_LENGTH or re.search("(?i)inf|nan", text):
        _refuse(_NOT_FINITE, event, path)
    if kind == "int":
        return int(text, 0 if text.startswith(("0o", "0x")) else 10)
    if text.startswith(("0o", "0x")) or not math.isfinite(float(text)):
        _refuse(_NOT_FINITE, event, path)
    return float(text)


def _syntax_error(error: yaml.MarkedYAMLError) -> YamlError:
    """Built from the parts, since PyYAML's own text quotes the line, which may hold a secret."""
    problem = error.problem or "this is not YAML"
    if "nesting depth" in problem:  # Some builds of libyaml look ahead to a limit of their own.
        return YamlError(_TOO_DEEP)
    fix = next(
        (fix for sign, fix in _SYNTAX_FIXES.items() if sign in problem),
        "Check the indentation, quotes and brackets.",
    )
    line = error.problem_mark.line + 1 if error.problem_mark else None
    if error.context_mark and error.context_mark.line + 1 != line:
        problem += f" {error.context} from line {error.context_mark.line + 1}"
    return YamlError(f"{problem}. {fix}", line)


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


def _refuse(message: str, event: Any, path: _Path) -> NoReturn:
    raise YamlError(message, _line(event), json_pointer(*path))
