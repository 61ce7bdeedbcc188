"""What a connector's file is built from."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib import invalidate_caches
from importlib.util import find_spec
from typing import Any, TypeVar, get_type_hints

import msgspec

from dex_agents_cli_core.config.grants import operation_name
from dex_agents_cli_core.extras import install_command
from dex_agents_cli_core.messages import Effect

Credentials = Mapping[str, str]
Function = TypeVar("Function", bound=Callable[..., Any])


class Refused(Exception):
    """The request certainly had no effect. Any other error leaves a write's outcome unknown."""


class Expired(Refused):
    """The service no longer accepts the credentials."""


class RateLimited(Refused):
    def __init__(self, retry_after: str | None = None) -> None:
        self.seconds = int(retry_after) if retry_after and retry_after.isdecimal() else 1
        super().__init__(f"The service limits requests. Try again in {self.seconds} s.")


@dataclass(frozen=True)
class Field:
    """Something that a person types to authorize a connection."""

    name: str
    label: str
    secret: bool = True


@dataclass(frozen=True)
class SignIn:
    url: str
    """Where the browser goes."""
    finish: Callable[[str], Credentials]
    """Trades the code that comes back for the credentials to keep."""


class Operation:
    def __init__(self, id: str, effect: Effect, function: Callable[..., Any]) -> None:
        self.id, self.effect, self.function = id, effect, function
        self.name = operation_name(id)
        self.description = inspect.getdoc(function) or id
        types = get_type_hints(function, include_extras=True)
        _, *parameters = inspect.signature(function).parameters.values()
        fields = [
            (p.name, types[p.name], msgspec.NODEFAULT if p.default is p.empty else p.default)
            for p in parameters
        ]
        self._shape = msgspec.defstruct(id, fields, kw_only=True, forbid_unknown_fields=True)
        (reference,), definitions = msgspec.json.schema_components([self._shape])
        self.schema: dict[str, Any] = definitions.pop(reference["$ref"].rpartition("/")[2])
        if definitions:
            self.schema["$defs"] = definitions

    def checked(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Models send null for an option that they do not use."""
        given = {name: value for name, value in arguments.items() if value is not None}
        try:
            return msgspec.structs.asdict(msgspec.convert(given, self._shape, strict=False))
        except msgspec.ValidationError as error:
            raise Refused(f"The arguments are not valid: {error}.") from error


@dataclass
class Connector:
    """Its functions block, run in threads, and take the connection's credentials first."""

    id: str
    title: str
    about: str
    check: Callable[[Credentials], str]
    """Makes a harmless request, and returns the account's name."""
    fields: tuple[Field, ...] = ()
    instructions: str = ""
    """Where a person finds the values for the fields."""
    sign_in: Callable[[Credentials, str, str], SignIn] | None = None
    """For OAuth. Takes the fields, the redirect address and the state."""
    needs: Mapping[str, str] = field(default_factory=dict)
    """Each module that it imports late, with the package that has it."""
    operations: list[Operation] = field(default_factory=list)

    def read(self, id: str) -> Callable[[Function], Function]:
        return self._operation(id, "read")

    def write(self, id: str) -> Callable[[Function], Function]:
        return self._operation(id, "non_idempotent_write")

    def what_to_install(self) -> str | None:
        if all(map(find_spec, self.needs)):
            return None
        invalidate_caches()  # So that the next look sees a package installed meanwhile.
        command = install_command(*self.needs.values())
        return f"{self.title} needs its client library. Run: {command}"

    def _operation(self, id: str, effect: Effect) -> Callable[[Function], Function]:
        def add(function: Function) -> Function:
            self.operations.append(Operation(id, effect, function))
            return function

        return add
