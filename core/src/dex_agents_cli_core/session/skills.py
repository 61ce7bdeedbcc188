"""Skills: folders with a SKILL.md, listed by their description and loaded when needed."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from dex_agents_cli_core.config.model import Config
from dex_agents_cli_core.messages import ToolResult, ToolSpec
from dex_agents_cli_core.session.project import find_file, read_text_within
from dex_agents_cli_core.text import one_line
from dex_agents_cli_core.tools.arguments import checked, parameter, parameters
from dex_agents_cli_core.tools.base import Arguments, CallContext, Proposal, Tool, ToolError

FOLDERS = (".agents/skills", ".claude/skills")
MOST_SKILLS = 200
LONGEST_DESCRIPTION = 1024
LONGEST_FILE = 100_000

_FRONT_MATTER = re.compile(r"---[ \t]*\n(.*?)\n---[ \t]*(?:\n|\Z)", re.DOTALL)


@dataclass(frozen=True)
class Skill:
    description: str
    file: Path
    root: Path
    """No file outside this folder is read for the skill."""


class LoadSkill(Tool):
    def __init__(self, skills: dict[str, Skill]) -> None:
        self._skills = skills
        listed = "".join(f"\n- {name}: {skill.description}" for name, skill in skills.items())
        self.spec = ToolSpec(
            "load_skill",
            f"Load a skill's instructions before you start a task that it covers.{listed}",
            parameters(
                "name",
                name=parameter("string", "The skill."),
                file=parameter("string", "A file that its instructions name, instead of those."),
            ),
            effect="read",
            subject="name",
        )

    async def propose(self, arguments: Arguments, context: CallContext) -> Proposal:
        name = checked(arguments, self.spec.parameters)["name"]
        if name not in self._skills:
            raise ToolError(f"There is no such skill. There are: {', '.join(self._skills)}.")
        return Proposal(name)

    async def run(self, arguments: Arguments, context: CallContext) -> ToolResult:
        skill = self._skills[arguments["name"]]
        folder = skill.file.parent
        file, root = skill.file, skill.root
        if arguments.get("file"):
            file, root = folder / arguments["file"], folder.resolve()
        if not (text := read_text_within(file, root, context.config, LONGEST_FILE)):
            raise ToolError("The skill's folder has no such text file.")
        return ToolResult(f"From the skill in {folder}:\n\n{text}", summary="loaded")


def skill_tools(config: Config, warn: Callable[[str], None]) -> list[Tool]:
    skills = find_skills(config, warn)
    return [LoadSkill(skills)] if skills else []


def find_skills(config: Config, warn: Callable[[str], None]) -> dict[str, Skill]:
    """Plugins' skills come first, then the workspace's, then the user's own."""
    skills: dict[str, Skill] = {}
    for file, root in _skill_files(config):
        try:
            fields = _front_matter(read_text_within(file, root, config, LONGEST_FILE))
        except ValueError as error:
            warn(f"The skill {file} is left out: {error}")
            continue
        name = one_line(fields.get("name") or file.parent.name, 64)
        description = one_line(fields["description"], LONGEST_DESCRIPTION)
        skills.setdefault(name, Skill(description, file, root))
        if len(skills) == MOST_SKILLS:
            warn(f"Only the first {MOST_SKILLS} skills are offered.")
            break
    return skills


def _skill_files(config: Config) -> Iterator[tuple[Path, Path]]:
    # The user's own skills may be links to anywhere; a project's or a plugin's may not.
    roots: dict[Path, Path | None] = {plugin / "skills": plugin for plugin in config.plugin_folders}
    for base, root in ((config.workspace, config.workspace), (Path.home(), None)):
        for name in FOLDERS:
            roots.setdefault(base / name, root)
    for folder, root in roots.items():
        for skill in sorted(folder.glob("*")) if os.access(folder, os.R_OK) else ():
            if file := find_file(skill, "SKILL.md"):
                yield file, root or skill.resolve()


def _front_matter(text: str) -> dict[str, str]:
    from dex_agents_cli_core.yaml_file import YamlError, parse_yaml

    if not (found := _FRONT_MATTER.match(text)):
        raise ValueError("it must be a file inside its folder that starts with a --- block.")
    try:
        data = parse_yaml(found[1].encode()).data
    except YamlError as error:
        raise ValueError(f"line {(error.line or 0) + 1}: {error.message}") from error
    items = data.items() if isinstance(data, dict) else ()
    fields = {str(key).lower(): value for key, value in items if isinstance(value, str)}
    if not fields.get("description", "").strip():
        raise ValueError("its --- block has no description.")
    return fields
