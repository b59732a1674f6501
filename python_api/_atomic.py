"""Replacing a file in one step.

Note: kills. Where the file system allows it, the new file has no name until it is complete, so a kill leaves
nothing. A file that has a temporary name is locked by its writer, and a later writer deletes unlocked ones.
"""

import errno
import fcntl
import os
import re
import shutil
import stat
import tempfile
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

_TEMPORARY = re.compile(r"\..*\.dygrad-([0-9a-f]{8})-[0-9a-f]{12}\.tmp", re.DOTALL)
_ABANDONED_SECONDS = 3600
_NAMES_PER_WRITE = 1000
_OPEN_FILES = "/proc/self/fd"
_ACL = "system.posix_acl_access"

_writes_until_sweep: dict[str, int] = {}  # for large folders


@contextmanager
def replacing(path: str) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once the block ends well. Until then the old file stays whole."""
    try:
        old = os.stat(path)
    except FileNotFoundError:
        old = None
    target = os.path.realpath(path)
    if old is not None and not (stat.S_ISREG(old.st_mode) and os.path.exists(target)):
        with open(path, "wb") as stream:  # A pipe, a device or a file with no name cannot be replaced.
            yield stream
        return
    if old is not None and not os.access(path, os.W_OK, effective_ids=True):
        raise PermissionError(errno.EACCES, "The file is read-only", path)
    folder, name = os.path.split(target)
    os.makedirs(folder, exist_ok=True)
    is_beside = old is None or os.access(folder, os.W_OK, effective_ids=True)
    scratch = folder if is_beside else tempfile.gettempdir()
    temporary = _temporary_name(scratch, name)
    try:
        with open(_create(temporary, 0o666 if old is None else 0o600), "w+b") as file:
            can_rename = old is None or (is_beside and _copy_access(target, old, file.fileno()))
            yield file
            _sync(file)
            if not os.path.exists(temporary):  # Only with a dir_fd does os.link follow the link.
                os.link(f"{_OPEN_FILES}/{file.fileno()}", temporary, src_dir_fd=file.fileno())
            if not (can_rename and _rename(temporary, target)):
                _overwrite(target, temporary, file)
    except BaseException as error:
        with suppress(OSError):
            os.unlink(temporary)
        if isinstance(error, OSError) and error.errno and error.filename in (None, temporary):
            error.filename = path
        raise
    with suppress(OSError):  # Makes the rename durable, on the file systems that allow it.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def duplicate(source: str, path: str) -> None:
    """Replace `path` by a hard link to `source`, which takes no space, or failing that by a copy."""
    temporary = _temporary_name(*os.path.split(os.path.abspath(path)))
    try:
        if not os.path.lexists(path) or (os.access(path, os.W_OK) and not os.path.islink(path)):
            with suppress(OSError):
                os.link(os.path.realpath(source), temporary)
                return os.replace(temporary, path)
        with open(source, "rb") as original, replacing(path) as file:
            shutil.copyfileobj(original, file)
    finally:
        with suppress(OSError):
            os.unlink(temporary)


def _temporary_name(folder: str, name: str) -> str:
    _sweep(folder)
    return os.path.join(folder, f".{name[:40]}.dygrad-{_host()}-{os.urandom(6).hex()}.tmp")


def _host() -> str:
    return f"{zlib.crc32(os.fsencode(os.uname().nodename)):08x}"


def _sync(file: BinaryIO) -> None:
    file.flush()
    os.fsync(file.fileno())


def _lock(descriptor: int) -> int:
    with suppress(OSError):  # Some file systems have no locks.
        fcntl.flock(descriptor, fcntl.LOCK_EX)
    return descriptor


def _create(temporary: str, mode: int) -> int:
    """A new, locked file, which is named `temporary` only if it must have a name."""
    if hasattr(os, "O_TMPFILE") and os.path.isdir(_OPEN_FILES):
        with suppress(OSError):
            return _lock(os.open(os.path.dirname(temporary), os.O_TMPFILE | os.O_RDWR, mode))
    while True:
        descriptor = _lock(os.open(temporary, os.O_CREAT | os.O_EXCL | os.O_RDWR, mode))
        if os.path.exists(temporary):
            return descriptor
        os.close(descriptor)  # A sweep came before the lock.


def _sweep(folder: str) -> None:
    """Delete what killed writers left. A large folder is listed seldom, so that filling it stays linear."""
    remaining = _writes_until_sweep.pop(folder, 0) - 1
    if remaining < 0:
        with suppress(OSError):
            names = os.listdir(folder)
            remaining = len(names) // _NAMES_PER_WRITE
            for match in filter(None, map(_TEMPORARY.fullmatch, names)):
                _delete_if_abandoned(os.path.join(folder, match[0]), match[1] == _host())
    if remaining > 0:
        _writes_until_sweep[folder] = remaining


def _delete_if_abandoned(path: str, is_local: bool) -> None:
    """Another machine's lock may not show here, so without a lock to trust the file must also be old."""
    with suppress(OSError), open(os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW), "rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return
        except OSError:
            is_local = False
        if is_local or time.time() - os.path.getmtime(path) > _ABANDONED_SECONDS:
            os.unlink(path)


def _copy_access(target: str, old: os.stat_result, descriptor: int) -> bool:
    """Give the new file the old one's owner, group, attributes and mode. False if this user may not."""
    new = os.fstat(descriptor)
    if (new.st_uid, new.st_gid) != (old.st_uid, old.st_gid):
        try:
            os.fchown(descriptor, old.st_uid, old.st_gid)
        except OSError:
            return False
    if hasattr(os, "listxattr"):
        with suppress(OSError):
            os.removexattr(descriptor, _ACL)  # the folder's default
        with suppress(OSError):
            for key in os.listxattr(target):
                with suppress(OSError):
                    os.setxattr(descriptor, key, os.getxattr(target, key))
    if os.fstat(descriptor).st_mode != old.st_mode:  # Some file systems have one mode, and refuse chmod.
        os.fchmod(descriptor, stat.S_IMODE(old.st_mode))
    return True


def _rename(temporary: str, target: str) -> bool:
    try:
        os.replace(temporary, target)
    except OSError as error:
        if error.errno == errno.EBUSY:  # The file itself is mounted, as into a container.
            return False
        raise
    return True


def _overwrite(target: str, temporary: str, file: BinaryIO) -> None:
    """Copy `file` into the old file. A kill would tear that, so meanwhile no sweep deletes the whole copy."""
    with open(_lock(os.open(target, os.O_WRONLY)), "wb") as old:
        folder, name = os.path.split(temporary)
        spare = os.path.join(folder, name[1:].removesuffix(".tmp") + ".new")
        os.rename(temporary, spare)
        file.seek(0)
        try:
            shutil.copyfileobj(file, old)
            old.truncate()
            _sync(old)
        except OSError as error:
            raise OSError(
                error.errno, f"{error.strerror}. The new file is whole at {spare!r}", target
            ) from None
    os.unlink(spare)
