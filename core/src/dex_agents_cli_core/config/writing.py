"""Change some fields of a configuration file, and keep the rest of it."""

import io
import json
import os
import tempfile
from codecs import BOM_UTF8
from collections.abc import Mapping
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

from dex_agents_cli_core.config.document import parse_source
from dex_agents_cli_core.config.problems import ConfigError

Changes = Mapping[tuple[str, ...], Any]
"""A new value for each path of keys. None removes the field."""


def changed(data: dict[str, Any], changes: Changes) -> dict[str, Any]:
    # Unlike deepcopy, this parts an alias from its anchor.
    result: dict[str, Any] = json.loads(json.dumps(data))
    _apply(result, changes)
    return result


def edited_source(source: bytes, changes: Changes) -> bytes | None:
    """The file with its comments and layout, or None if that would not read back as intended."""
    from ruamel.yaml.error import YAMLError

    data = parse_source(source)
    editor = _editor()
    try:
        loaded = editor.load(source)
        document = {} if loaded is None else loaded
        _apply(document, changes)
        edited = _restore_comments(source, _dump(editor, document), data.get("system_prompt", ""))
        if b"\r\n" in source:
            edited = edited.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
        return edited if parse_source(edited) == changed(data, changes) else None
    except (YAMLError, ConfigError, ValueError):
        return None


def _restore_comments(old: bytes, new: bytes, prompt: str) -> bytes:
    """ruamel.yaml hangs a comment line on the value above it, and drops it with that value."""
    old_lines = old.removeprefix(BOM_UTF8).splitlines()
    new_lines = new.splitlines()
    not_comments = {line.strip() for line in prompt.encode().splitlines()}
    before, after = ([line.strip() for line in lines] for lines in (old_lines, new_lines))
    kept = {*after, *not_comments}
    merged = []
    for _, old_start, old_end, start, end in SequenceMatcher(None, before, after).get_opcodes():
        merged += new_lines[start:end]
        merged += [
            line
            for line in old_lines[old_start:old_end]
            if line.strip().startswith(b"#") and line.strip() not in kept
        ]
    return b"\n".join(merged) + b"\n"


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
