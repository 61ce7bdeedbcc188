"""The local token, the named tokens of a shared server, and what is derived from them."""

import fcntl
import hashlib
import hmac
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from dex_agents_cli_core.config.writing import write_atomically
from dex_agents_cli_core.errors import CommandError, UsageError
from dex_agents_cli_core.messages import Record
from dex_agents_cli_core.paths import agents_home, private_folder

OPERATE = "dex-agents-cli.operate"


class Token(Record, frozen=True):
    """A token as the server knows it. Both sides can work out a proof or a key from this."""

    digest: str
    name: str = ""
    permissions: tuple[str, ...] = ()

    @property
    def id(self) -> str:
        return self._derive("id")[:16]

    @property
    def may_operate(self) -> bool:
        return OPERATE in self.permissions

    def proof(self, challenge: str, host: str, instance: str) -> str:
        """It names the address, so a listener elsewhere cannot pass the challenge on."""
        return self._derive("proof", challenge, host.lower(), instance)

    def key(self, instance: str) -> str:
        """Stands for the token with one server process, and is useless once that has ended."""
        return f"{self.id}.{self._derive('key', instance)}"

    def _derive(self, *parts: str) -> str:
        return hmac.new(self.digest.encode(), ascii(parts).encode(), "sha256").hexdigest()


def digest_of(secret: str) -> str:
    return hashlib.sha256(secret.strip().encode(errors="replace")).hexdigest()


def local_token_file() -> Path:
    return agents_home() / "server-token"


def read_local_token() -> Token | None:
    try:
        secret = local_token_file().read_text(errors="replace").strip()
    except FileNotFoundError:
        return None
    return Token(digest_of(secret)) if secret else None


def local_token() -> Token:
    """Made on first use, and made again if other users could have read it."""
    with _changing():
        if not read_local_token() or local_token_file().stat().st_mode & 0o077:
            write_atomically(local_token_file(), f"{_new_secret()}\n".encode())
        token = read_local_token()
    assert token is not None
    return token


def named_tokens_file() -> Path:
    return agents_home() / "server-tokens.json"


def named_tokens() -> list[Token]:
    try:
        return msgspec.json.decode(named_tokens_file().read_bytes(), type=list[Token])
    except FileNotFoundError:
        return []
    except msgspec.DecodeError as error:
        raise CommandError(
            f"{named_tokens_file()} is damaged ({error}). Delete it and add the tokens again."
        ) from error


def add_token(name: str, *, read_only: bool) -> str:
    """Returns the token itself, which is stored nowhere."""
    if not re.fullmatch(r"\w[\w.@+-]{0,63}", name):
        raise UsageError("A token's name is up to 64 letters, digits and . @ + - _.")
    secret = _new_secret()
    with _changing():
        tokens = named_tokens()
        if any(token.name.casefold() == name.casefold() for token in tokens):
            raise UsageError(f"There is already a token named {name}. Remove it first.")
        _store([*tokens, Token(digest_of(secret), name, () if read_only else (OPERATE,))])
    return secret


def remove_token(name: str) -> None:
    with _changing():
        tokens = named_tokens()
        kept = [token for token in tokens if token.name.casefold() != name.casefold()]
        if len(kept) == len(tokens):
            raise UsageError(f"There is no token named {name}. server token lists them.")
        _store(kept)


def _new_secret() -> str:
    return f"dexa_{os.urandom(24).hex()}"


def _store(tokens: list[Token]) -> None:
    write_atomically(named_tokens_file(), msgspec.json.format(msgspec.json.encode(tokens)) + b"\n")


@contextmanager
def _changing() -> Iterator[None]:
    folder = os.open(private_folder("server-locks"), os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        yield
    finally:
        os.close(folder)
