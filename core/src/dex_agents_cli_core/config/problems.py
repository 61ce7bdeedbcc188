"""The one form that every mistake in the configuration or the session settings takes."""

from dex_agents_cli_core.errors import UsageError
from dex_agents_cli_core.schema_check import first_problem, quoted


class ConfigError(UsageError):
    """Prints as `SOURCE:LINE: CODE at "POINTER": cause and fix`."""

    def __init__(
        self, code: str, pointer: str, reason: str, source: str = "", line: int | None = None
    ) -> None:
        super().__init__(code, pointer, reason, source, line)
        self.code = code
        self.pointer = pointer
        self.reason = reason
        self.source = source
        self.line = line

    def __str__(self) -> str:
        source = self.source if self.source.isprintable() else quoted(self.source)
        place = f"{source}:{self.line}: " if self.line else f"{source}: " if source else ""
        return f"{place}{self.code} at {quoted(self.pointer)}: {self.reason}"

    def found_in(self, source: str) -> "ConfigError":
        return ConfigError(self.code, self.pointer, self.reason, source)


def check_schema(data: object, schema_name: str) -> None:
    if problem := first_problem(data, schema_name):
        raise ConfigError("schema", problem.pointer, problem.message)
