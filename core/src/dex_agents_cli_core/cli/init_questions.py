"""The questions of `init`. Each answer is checked by the rules that check the file."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from dex_agents_cli_core.config.document import check_rules
from dex_agents_cli_core.config.grants import entry_name
from dex_agents_cli_core.config.loading import DEFAULT_WORKSPACE, workspace_path
from dex_agents_cli_core.config.problems import ConfigError, check_schema
from dex_agents_cli_core.config.writing import changed
from dex_agents_cli_core.errors import CommandError, UsageError
from dex_agents_cli_core.models.seam import HarnessSpec
from dex_agents_cli_core.schema_check import quoted

_Field = tuple[str, ...]
_CLEAR = "-"


def ask_questions(data: dict[str, Any], spec: HarnessSpec) -> dict[_Field, Any]:
    """Return the fields whose value the answers change."""
    form = _Form(data, spec.name)

    def model(answer: str) -> str:
        spec.route(answer)
        return answer

    def workspace(answer: str) -> str:
        # Typed at a prompt, a relative path means one from here, not from the file's folder.
        folder = workspace_path(answer, Path())
        return answer if answer.startswith(("~", "/")) else str(folder)

    if spec.suggested_models:
        print(f"Models include {', '.join(spec.suggested_models)}.", file=sys.stderr)
    form.ask("Model", ("model",), spec.default_model, model)
    if "system_prompt_file" not in data:
        form.ask(
            f"System prompt ({_CLEAR} for the built-in one)",
            ("system_prompt",),
            None,
            lambda answer: None if answer == _CLEAR else answer,
            unset="built-in",
        )
    _ask_connectors(form)
    form.ask("Workspace", ("workspace",), DEFAULT_WORKSPACE, workspace)
    for question, *keys in (
        ("Allow the file tools?", "files"),
        ("Allow shell commands?", "shell", "enabled"),
        ("Allow fetching web pages?", "web_fetch"),
        ("Allow the browser?", "browser"),
    ):
        form.ask(question, ("local_tools", *keys), True, _yes_or_no)
    if form.value(("local_tools", "shell", "enabled"), True):
        form.ask(
            f"Commands that run without approval, comma-separated ({_CLEAR} for none)",
            ("local_tools", "shell", "allow"),
            [],
            lambda answer: [] if answer == _CLEAR else _comma_separated(answer),
        )
    return form.changes


def _ask_connectors(form: "_Form") -> None:
    field = ("connectors", "enabled")
    # A connection that is named again keeps its list of operations.
    entries = {entry_name(entry): entry for entry in form.value(field, [])}

    def connectors(answer: str) -> list[Any] | None:
        if answer.lower() == "all":
            return None
        names = [] if answer.lower() in ("none", _CLEAR) else _comma_separated(answer)
        return [entries.get(name, name) for name in names]

    question = "Connectors, comma-separated (such as hackernews, slack/work; or all, or none)"
    form.ask(question, field, None, connectors, unset="all")


class _Form:
    def __init__(self, data: dict[str, Any], harness: str) -> None:
        self._data = data
        self._harness = harness
        self.changes: dict[_Field, Any] = {}

    def value(self, field: _Field, default: Any) -> Any:
        mapping = changed(self._data, self.changes)
        for key in field[:-1]:
            mapping = mapping.get(key, {})
        return mapping.get(field[-1], default)

    def ask(
        self,
        question: str,
        field: _Field,
        default: Any,
        parse: Callable[[str], Any],
        unset: str = "",
    ) -> None:
        current = self.value(field, default)
        while answer := _read_answer(f"{question} [{_shown(current) or unset}]: "):
            try:
                if (value := parse(answer)) != current:
                    candidate = changed(self._data, {**self.changes, field: value})
                    check_schema(candidate, "config")
                    check_rules(candidate, self._harness)
                    self.changes[field] = value
                return
            except UsageError as error:
                reason = error.reason if isinstance(error, ConfigError) else str(error)
                print(f"  {reason}", file=sys.stderr)


def _read_answer(prompt: str) -> str:
    from prompt_toolkit import PromptSession
    from prompt_toolkit.output import create_output

    try:
        answer: str = PromptSession[str](output=create_output(sys.stderr)).prompt(prompt)
    except EOFError:
        raise CommandError("Setup was cancelled; nothing was written.") from None
    return answer.encode(errors="replace").decode().strip()


def _shown(value: Any) -> str:
    if isinstance(value, bool):
        return "Y/n" if value else "y/N"
    if isinstance(value, list):
        value = ", ".join(map(entry_name, value)) or "none"
    text: str = value or ""
    return text if text.isprintable() and len(text) <= 200 else quoted(text)


def _yes_or_no(answer: str) -> bool:
    if answer.lower() not in ("y", "yes", "true", "n", "no", "false"):
        raise UsageError("Answer y or n.")
    return answer.lower() in ("y", "yes", "true")


def _comma_separated(answer: str) -> list[str]:
    """Double quotes keep a comma inside an item."""
    import csv

    items = next(csv.reader([answer.replace("\n", ",")], skipinitialspace=True))
    return list(dict.fromkeys(filter(None, map(str.strip, items))))
