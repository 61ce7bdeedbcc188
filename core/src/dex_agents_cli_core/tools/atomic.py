"""Replaces a file's content in one step, keeping its mode, owner and extended attributes."""

import errno
import hashlib
import os
import stat
import sys
from collections.abc import Callable
from contextlib import suppress

from dex_agents_cli_core.tools.workspace import open_folder

COPYFILE_ACL_AND_XATTR = 1 | 4


def replace_file(real: str, data: bytes, last_check: Callable[[], None]) -> None:
    """`last_check` runs once the data is on disk, just before it takes the name."""
    parent, name = os.path.split(real)
    # The same on every attempt, so that the retry after a crash removes what was left.
    spare = f".dex-{hashlib.sha256(os.fsencode(name)).hexdigest()[:16]}.tmp"
    with open_folder(parent, create=True) as folder:
        exists = os.path.lexists(real)
        if exists and not os.access(real, os.W_OK):
            raise PermissionError(errno.EACCES, "The file is read-only")
        _remove(spare, folder)
        descriptor, named = _create(spare, folder, 0o600 if exists else 0o666)
        try:
            with open(descriptor, "wb", closefd=False) as file:
                file.write(data)
            if exists:
                _copy_metadata(real, descriptor)
            os.fsync(descriptor)
            last_check()
            if not named:
                os.link(f"/proc/self/fd/{descriptor}", spare if exists else name, dst_dir_fd=folder)
            if named or exists:
                os.replace(spare, name, src_dir_fd=folder, dst_dir_fd=folder)
            os.fsync(folder)
        except BaseException:
            _remove(spare, folder)
            raise
        finally:
            os.close(descriptor)


def create_whole(real: str, data: bytes) -> None:
    """Create a file that nobody sees half written, without waiting for the disk."""
    parent, name = os.path.split(real)
    spare = f".dex-{os.urandom(8).hex()}.tmp"
    with open_folder(parent, create=True) as folder:
        descriptor, named = _create(spare, folder, 0o666)
        try:
            os.write(descriptor, data)
            source = spare if named else f"/proc/self/fd/{descriptor}"
            os.link(source, name, src_dir_fd=folder, dst_dir_fd=folder)
        finally:
            os.close(descriptor)
            _remove(spare, folder)


def _remove(name: str, folder: int) -> None:
    with suppress(FileNotFoundError):
        os.unlink(name, dir_fd=folder)


def _create(name: str, folder: int, mode: int) -> tuple[int, bool]:
    """A file with no name where the file system has those, so that a kill leaves nothing."""
    if sys.platform == "linux":
        with suppress(OSError):
            return os.open(".", os.O_TMPFILE | os.O_WRONLY, mode, dir_fd=folder), False
    return os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=folder), True


def _copy_metadata(real: str, descriptor: int) -> None:
    source = os.open(real, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        old, new = os.fstat(source), os.fstat(descriptor)
        if (old.st_uid, old.st_gid) != (new.st_uid, new.st_gid):
            try:
                os.fchown(descriptor, old.st_uid, old.st_gid)
            except PermissionError as error:
                reason = "Replacing the file would change its owner or group"
                raise PermissionError(errno.EPERM, reason) from error
        _copy_attributes(source, descriptor)
        os.fchmod(descriptor, stat.S_IMODE(old.st_mode))
    finally:
        os.close(source)


def _copy_attributes(source: int, target: int) -> None:
    if sys.platform == "darwin":
        import ctypes

        ctypes.CDLL(None).fcopyfile(source, target, None, COPYFILE_ACL_AND_XATTR)
    else:
        # Some file systems have no attributes, and only the system may set security labels.
        with suppress(OSError):
            for name in os.listxattr(source):
                with suppress(PermissionError):
                    os.setxattr(target, name, os.getxattr(source, name))
