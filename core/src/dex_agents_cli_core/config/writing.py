"""Change some fields of a configuration file, and keep the rest of it."""

import copy
import io
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dex_agents_cli_core.config.document import parse_source
from dex_agents_cli_core.config.problems import ConfigError

Changes = Mapping[tuple[str, ...], Any]
"""A new value for each path of keys. None removes the field."""


def changed(data: dict[str, Any], changes: Changes) -> dict[str, Any]:
    result = copy.deepcopy(data)
    _apply(result, changes)
    return result


def edited_source(source: bytes, changes: Changes) -> bytes | None:
    """The file with its comments and layout, or None if that would not read back as intended."""
    from ruamel.yaml import YAMLError

    intended = changed(parse_source(source), changes)
    editor = _editor()
    try:
        document = editor.load(source)
        # A file of comments alone loads as None, and would lose them.
        head = source.rstrip() + b"\n" if document is None and source.strip() else b""
        document = {} if document is None else document
        _apply(document, changes)
        edited = head + _dump(editor, document)
        if b"\r\n" in source:
            edited = edited.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
        return edited if parse_source(edited) == intended else None
    except (YAMLError, ConfigError, ValueError):
        return None


def fresh_source(data: dict[str, Any]) -> bytes:
    return _dump(_editor(), data)


def write_atomically(path: Path, content: bytes) -> None:
    """The file is 0600, and is either all old or all new."""
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(descriptor)
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)


def _apply(document: dict[str, Any], changes: Changes) -> None:
    for (*parents, key), value in changes.items():
        mapping = document
        for parent in parents:
            if value is None and parent not in mapping:
                break
            mapping = mapping.setdefault(parent, {})
        else:
            if value is None:
                mapping.pop(key, None)
            else:
                mapping[key] = value


def _editor() -> Any:
    from ruamel.yaml import YAML

    editor = YAML()
    editor.preserve_quotes = True
    editor.width = 1 << 20
    editor.indent(mapping=2, sequence=4, offset=2)
    return editor


def _dump(editor: Any, document: Any) -> bytes:
    output = io.BytesIO()
    editor.dump(document, output)
    return output.getvalue()
