"""The system-call filter that closes what Linux namespaces leave open.

A read-only mount does not stop a connection to a socket on it, such as Docker's or an SSH
agent's, so the sandbox gets no Unix socket that could name one.
"""

import errno
import socket
import struct
from typing import NamedTuple


class Calls(NamedTuple):
    architecture: int
    socket: int
    socketpair: int
    keyring: tuple[int, ...]


MACHINES = {
    "x86_64": Calls(0xC000003E, 41, 53, (248, 249, 250)),
    "aarch64": Calls(0xC00000B7, 198, 199, (217, 218, 219)),
}
IO_URING_SETUP = 425  # Its rings open sockets without a system call.
X32_CALLS = 0x40000000
AF_NETLINK = 16
SOCKET_TYPE_MASK = 0xF

LOAD, AND, IF_EQUAL, IF_AT_LEAST, RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
NUMBER, ARCHITECTURE, FIRST_ARGUMENT, SECOND_ARGUMENT = 0, 4, 16, 24
ALLOW, REFUSE = 0x7FFF0000, 0x00050000 | errno.EPERM


def seccomp_filter(machine: str) -> bytes:
    calls = MACHINES[machine]
    families = (socket.AF_INET, socket.AF_INET6, AF_NETLINK)
    # A datagram pair could still send to any path.
    pairs = (socket.SOCK_STREAM, socket.SOCK_SEQPACKET)
    program = [
        _step(LOAD, ARCHITECTURE),
        _step(IF_EQUAL, calls.architecture, skip_if_true=1),
        _step(RETURN, REFUSE),
        _step(LOAD, NUMBER),
        _step(IF_AT_LEAST, X32_CALLS, skip_if_false=1),
        _step(RETURN, REFUSE),
    ]
    for number in (IO_URING_SETUP, *calls.keyring):
        program += _when(number, [_step(RETURN, REFUSE)])
    program += _when(calls.socket, [_step(LOAD, FIRST_ARGUMENT), *_allow_only(families)])
    kind = [_step(LOAD, SECOND_ARGUMENT), _step(AND, SOCKET_TYPE_MASK)]
    program += _when(calls.socketpair, [*kind, *_allow_only(pairs)])
    return b"".join([*program, _step(RETURN, ALLOW)])


def _step(code: int, value: int, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
    return struct.pack("HBBI", code, skip_if_true, skip_if_false, value)


def _when(value: int, steps: list[bytes]) -> list[bytes]:
    return [_step(IF_EQUAL, value, skip_if_false=len(steps)), *steps]


def _allow_only(values: tuple[int, ...]) -> list[bytes]:
    allowed = [step for value in values for step in _when(value, [_step(RETURN, ALLOW)])]
    return [*allowed, _step(RETURN, REFUSE)]
