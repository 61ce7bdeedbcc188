"""Reads a spec file, with its prompt files and inputs, into a call spec."""

import io
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

import msgspec

from agent_call.file_format import ContextPart, Prompt, PromptPart, Run, SpecFile
from agent_call.plan import CapabilityNote
from agent_call.spec import (
    CallSettings,
    CallSpec,
    ContextSpec,
    LimitsSpec,
    SpecError,
    explained,
)
from dex_agents_cli_core.schema_check import first_problem, json_pointer, pointer_parts, quoted
from dex_agents_cli_core.yaml_file import Document, YamlError, parse_yaml

MAX_FILE_BYTES = 16 * 1024 * 1024
PLACEHOLDER = r"\{\{\s*([\w.-]+)\s*\}\}"

_Path = tuple[str | int, ...]


class LoadedSpec(NamedTuple):
    spec: CallSpec
    agent: str | None
    strict: bool
    notes: list[CapabilityNote]
    """For the keys that have no place in a call."""


def load_spec(path: str, root: str, inputs: Mapping[str, str]) -> LoadedSpec:
    """`inputs` are as typed: a value, or @ and a path. Raises SpecError."""
    try:
        document = parse_yaml(_read(path), max_bytes=MAX_FILE_BYTES)
    except OSError as error:
        raise SpecError(f"{path}: {error.strerror}") from None
    except YamlError as error:
        raise SpecError(_located(path, error.line, error.pointer, error.message)) from None
    return _Loader(path, document, root, inputs).load()


class _Loader:
    def __init__(self, path: str, document: Document, root: str, inputs: Mapping[str, str]) -> None:
        self._path = path
        self._document = document
        self._root = os.path.realpath(root)
        self._inputs = inputs
        self._input_texts: dict[str, str] = {}

    def load(self) -> LoadedSpec:
        notes = self._remove_foreign_keys()
        file = self._typed()
        run = file.run
        settings = {name: getattr(run, name) for name in CallSettings.__struct_fields__}
        if run.max_turns:
            if run.limits.max_turns:
                self._refuse(("run", "maxTurns"), "limits.maxTurns is set too. Keep one.")
            settings["limits"] = LimitsSpec(run.max_turns)
        spec = CallSpec(
            self._joined("prompt", run.prompt),
            self._joined("systemPrompt", run.system_prompt) or None,
            self._joined("appendSystemPrompt", run.append_system_prompt) or None,
            self._context(run.context),
            **settings,
        )
        if not spec.prompt.strip():
            self._refuse(("run", "prompt"), "this is empty.")
        agent = run.agent or (file.setup.harness if file.setup else None)
        return LoadedSpec(spec, agent, run.strict, notes)

    def _remove_foreign_keys(self) -> list[CapabilityNote]:
        """Other tools' keys may share the file. Ours, misspelt or misplaced, must not pass."""
        data = self._document.data
        if not isinstance(data, dict) or not isinstance(data.get("run"), dict):
            self._refuse((), 'a spec needs "run", a mapping that holds "prompt".')
        known = Run.__struct_encode_fields__
        for key in data.keys() - {"run", "setup"}:
            if meant := _meant(key, (*known, *_INNER_KEYS)):
                self._refuse(
                    (key,), f'this belongs under "run", as {_INNER_KEYS.get(meant, meant)}.'
                )
        notes = []
        for key in [key for key in data["run"] if key not in known]:
            if meant := _meant(key, (*known, *_INNER_KEYS)):
                meant = _INNER_KEYS.get(meant, meant)
                self._refuse(("run", key), f"unknown key. Did you mean {quoted(meant)}?")
            del data["run"][key]
            notes.append(CapabilityNote(f"run.{key}", "dropped", "a call has no such field"))
        return notes

    def _typed(self) -> SpecFile:
        data = self._document.data
        try:
            return msgspec.convert(data | {"run": self._plain(("run",), data["run"])}, SpecFile)
        except msgspec.ValidationError as error:
            # The schema explains better, but is too slow to load for a file that is right.
            if problem := first_problem(data, "call-spec"):
                self._refuse(tuple(pointer_parts(problem.pointer)), problem.message)
            raise SpecError(f"{self._path}: {explained(error)}") from None

    def _plain(self, at: _Path, value: Any) -> Any:
        """To JSON 12.0 is 12. And a forgotten value must not lift a limit or a restriction."""
        if value is None:
            self._refuse(at, "this has no value. Give it one, or remove it.")
        if isinstance(value, dict) and at != ("run", "output", "schema"):
            return {key: self._plain((*at, key), item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._plain((*at, index), item) for index, item in enumerate(value)]
        if isinstance(value, str) and at[1:2] == ("mcp",) and at[4:5] in (("env",), ("headers",)):
            return re.sub(r"\$\{(\w+)\}", lambda found: self._variable(at, found[1]), value)
        return int(value) if isinstance(value, float) and value.is_integer() else value

    def _variable(self, at: _Path, name: str) -> str:
        """A spec is committed, so it names a server's credentials and does not hold them."""
        if name not in os.environ:
            self._refuse(at, f"the variable {name} is not set.")
        return os.environ[name]

    def _joined(self, key: str, prompt: Prompt | None) -> str:
        if isinstance(prompt, str):
            return self._filled(("run", key), prompt).strip("\n")
        texts = (self._text(("run", key, index), part) for index, part in enumerate(prompt or ()))
        return "\n\n".join(filter(None, (text.strip("\n") for text in texts)))

    def _text(self, at: _Path, part: PromptPart) -> str:
        if part.file:
            return self._file_text((*at, "file"), self._confined((*at, "file"), part.file))
        if part.input:
            return self._input((*at, "input"), part.input)
        return self._filled((*at, "text"), part.text or "")

    def _context(self, parts: Sequence[ContextPart]) -> ContextSpec:
        files, dirs, texts = [], [], []
        for index, part in enumerate(parts):
            at = ("run", "context", index)
            if part.file:
                files.append(self._confined((*at, "file"), part.file))
            elif part.dir:
                dirs.append(self._confined((*at, "dir"), part.dir))
            elif part.input:
                files.append(self._input_path((*at, "input"), part.input))
            else:
                texts.append(self._text(at, part))
        return ContextSpec(files, dirs, "\n\n".join(texts) or None)

    def _filled(self, at: _Path, text: str) -> str:
        # One pass: an input is someone else's text, and its braces stay braces.
        return re.sub(PLACEHOLDER, lambda found: self._input(at, found[1]), text)

    def _given(self, at: _Path, name: str) -> str:
        if name not in self._inputs:
            self._refuse(at, f"there is no input {quoted(name)}. Pass it with --input NAME=VALUE.")
        return self._inputs[name]

    def _input(self, at: _Path, name: str) -> str:
        value = self._given(at, name)
        if not value.startswith("@"):
            return value
        if name not in self._input_texts:  # A pipe can be read only once.
            self._input_texts[name] = self._file_text(at, value[1:]).removesuffix("\n")
        return self._input_texts[name]

    def _input_path(self, at: _Path, name: str) -> str:
        value = self._given(at, name)
        if not value.startswith("@"):
            self._refuse(at, f"context needs a file. Pass {quoted(name)} as --input NAME=@FILE.")
        if not os.path.isfile(value[1:]):
            self._refuse(at, f"{quoted(value[1:])} is not a file.")
        return os.path.abspath(value[1:])

    def _confined(self, at: _Path, relative: str) -> str:
        if os.path.isabs(relative) or "\0" in relative:
            self._refuse(at, "this must be a path relative to the root.")
        path = os.path.realpath(os.path.join(self._root, relative))
        if os.path.commonpath([self._root, path]) != self._root:
            self._refuse(at, f"{quoted(relative)} leads out of the root.")
        is_kind, kind = (os.path.isdir, "folder") if at[-1] == "dir" else (os.path.isfile, "file")
        if not is_kind(path):
            self._refuse(at, f"{quoted(relative)} is not a {kind} under {quoted(self._root)}.")
        return path

    def _file_text(self, at: _Path, path: str) -> str:
        try:
            content = _read(path)
            if len(content) > MAX_FILE_BYTES:
                self._refuse(at, f"{quoted(path)} is over the limit of {MAX_FILE_BYTES:,} bytes.")
            return io.TextIOWrapper(io.BytesIO(content), "utf-8-sig").read()
        except OSError as error:
            self._refuse(at, f"{quoted(path)}: {error.strerror}.")
        except UnicodeDecodeError:
            self._refuse(at, f"{quoted(path)} is not UTF-8 text. Save it as UTF-8.")

    def _refuse(self, at: _Path, message: str) -> NoReturn:
        pointer = json_pointer(*at)
        raise SpecError(_located(self._path, self._document.line_of(pointer), pointer, message))


# Keys that lose their effect, or their protection, when they are indented one level too little.
_INNER_KEYS = {
    "mode": "permissions.mode",
    "allowTools": "permissions.allowTools",
    "denyTools": "permissions.denyTools",
    "schema": "output.schema",
    "persist": "session.persist",
    "resume": "session.resume",
    "servers": "mcp.servers",
}


def _meant(key: str, known: Sequence[str]) -> str | None:
    from difflib import get_close_matches

    by_lower_case = {name.lower(): name for name in known}
    close = get_close_matches(key[:100].lower(), by_lower_case, n=1, cutoff=0.8)
    return by_lower_case[close[0]] if close and not key.startswith(("$", "x-")) else None


def _read(path: str) -> bytes:
    with open(path, "rb") as stream:
        return stream.read(MAX_FILE_BYTES + 1)


def _located(path: str, line: int | None, pointer: str, message: str) -> str:
    parts = (f"[{part}]" if part.isdigit() else f".{part}" for part in pointer_parts(pointer))
    place = f"{path}:{line}" if line else path
    return ": ".join(filter(None, [place, "".join(parts).removeprefix("."), message]))
