"""Adapters for a CLI that has no built-in one."""

import re
from collections.abc import Callable, Collection, Sequence
from typing import Literal

from agent_call.parsing import Parser, plain_text
from agent_call.plan import Adapter, Draft, Rule
from agent_call.rules import IN_PROMPT, never_a_flag, switch
from agent_call.spec import CallSpec, SpecError

PromptVia = Literal["argv", "stdin"]

_PLACEHOLDER = r"\{(prompt|model|effort)\}"


def custom_adapter(
    name: str,
    args: Callable[[CallSpec, str], Sequence[str]],
    *,
    binary: str | None = None,
    command: Sequence[str] = (),
    prompt_via: PromptVia = "argv",
    handles: Collection[str] = (),
    parse: Parser = plain_text,
) -> Adapter:
    """`args` gets the spec and the whole prompt, and returns what follows the command.

    `handles` names the fields that `args` passes on, such as "model". Of the others, those that
    fit in the prompt go there, and the rest are reported as dropped.
    """

    def pass_prompt(draft: Draft, prompt: str) -> None:
        if prompt_via == "stdin":
            draft.stdin = prompt
        else:
            prompt = never_a_flag(draft, prompt)
        draft.args += args(draft.spec, prompt)

    rules: dict[str, Rule] = IN_PROMPT | dict.fromkeys(handles, switch()) | {"prompt": pass_prompt}
    program = tuple(command) or (binary or name,)
    return Adapter(name, program, rules, parse, default_format="text", parse_text=parse)


def template_adapter(
    name: str,
    args: Sequence[str],
    *,
    binary: str | None = None,
    command: Sequence[str] = (),
    prompt_via: PromptVia = "argv",
) -> Adapter:
    """`args` may hold {prompt}, {model} and {effort}.

    Planning raises SpecError for a model or effort that has no place, or a place with no value.
    """
    used = {found for argument in args for found in re.findall(_PLACEHOLDER, argument)}
    if ("prompt" in used) != (prompt_via == "argv"):
        raise SpecError(f"{name}'s template must hold {{prompt}} exactly when prompt_via is argv")

    def fill(spec: CallSpec, prompt: str) -> list[str]:
        values = {"prompt": prompt, "model": spec.model, "effort": spec.effort}
        for field in ("model", "effort"):
            if values[field] and field not in used:
                raise SpecError(f"{field}: {name}'s template has no {{{field}}} to put it in")
            if field in used and not values[field]:
                raise SpecError(f"{field}: {name}'s template needs one")
        # One pass, so that a placeholder inside the prompt stays text.
        return [re.sub(_PLACEHOLDER, lambda found: values[found[1]] or "", each) for each in args]

    return custom_adapter(
        name,
        fill,
        binary=binary,
        command=command,
        prompt_via=prompt_via,
        handles=("model", "effort"),
    )
