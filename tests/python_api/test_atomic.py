"""What every file that dygrad replaces can rely on."""

import os
import signal
import struct
import subprocess
import sys
import tempfile
from contextlib import contextmanager, nullcontext
from pathlib import Path

import pytest

from dygrad import _atomic
from dygrad._atomic import replacing

NOBODY = 65534
AS_ROOT = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")


def write(path, content=b"new"):
    with replacing(str(path)) as file:
        file.write(content)


@pytest.fixture
def named(monkeypatch):
    """As on a file system that has no files without names, such as NFS."""
    monkeypatch.delattr(os, "O_TMPFILE", raising=False)


@pytest.fixture
def shared():
    """A folder that any user can reach and write to."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        yield Path(folder)


@contextmanager
def without_privilege():
    user = os.geteuid()
    os.seteuid(user or NOBODY)
    try:
        yield
    finally:
        os.seteuid(user)


def test_a_later_write_deletes_what_a_kill_left(tmp_path):
    code = "import os; from dygrad._atomic import replacing\nvars(os).pop('O_TMPFILE', None)\n"
    code += f"with replacing({str(tmp_path / 'a')!r}): os.kill(os.getpid(), 9)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == -signal.SIGKILL
    assert len(os.listdir(tmp_path)) == 1
    write(tmp_path / "b")
    assert os.listdir(tmp_path) == ["b"]


def test_writers_leave_each_other_alone(tmp_path, named):
    with replacing(str(tmp_path / "a")) as file:
        file.write(b"slow")
        write(tmp_path / "a")
    assert (tmp_path / "a").read_bytes() == b"slow" and os.listdir(tmp_path) == ["a"]


def test_a_file_of_another_machine_is_deleted_only_when_old(tmp_path):
    recent, old = (tmp_path / f".{name}.dygrad-{'0' * 8}-{'0' * 12}.tmp" for name in "ab")
    for path in recent, old, tmp_path / ".mine.tmp":
        path.touch()
        if path is not recent:
            os.utime(path, (0, 0))
    write(tmp_path / "c")
    assert set(os.listdir(tmp_path)) == {recent.name, ".mine.tmp", "c"}


def test_a_large_folder_is_listed_seldom(tmp_path, monkeypatch):
    listings = []
    monkeypatch.setattr(
        os, "listdir", lambda folder: listings.append(folder) or ["a"] * 5 * _atomic._NAMES_PER_WRITE
    )
    for _ in range(12):
        write(tmp_path / "a")
    assert len(listings) == 2


def test_a_link_and_a_mode_stay(tmp_path):
    write(tmp_path / "a", b"old")
    (tmp_path / "a").chmod(0o604)
    (tmp_path / "latest").symlink_to("a")
    write(tmp_path / "latest")
    assert (tmp_path / "latest").is_symlink() and (tmp_path / "a").read_bytes() == b"new"
    assert (tmp_path / "a").stat().st_mode & 0o777 == 0o604


@pytest.mark.skipif(not hasattr(os, "setxattr"), reason="needs extended attributes")
def test_an_access_list_stays_and_none_is_gained(tmp_path):
    entries = (1, 6, -1), (2, 4, 4321), (4, 0, -1), (16, 4, -1), (32, 0, -1)  # user 4321 may read
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    write(tmp_path / "a"), write(tmp_path / "b")
    try:
        os.setxattr(tmp_path / "a", _atomic._ACL, acl)
    except OSError:
        pytest.skip("the file system has no access lists")
    write(tmp_path / "a")
    assert os.getxattr(tmp_path / "a", _atomic._ACL) == acl
    os.setxattr(tmp_path, "system.posix_acl_default", acl)
    write(tmp_path / "b")
    assert _atomic._ACL not in os.listxattr(tmp_path / "b")


def test_a_read_only_file_is_refused(shared):
    write(shared / "a", b"old")
    (shared / "a").chmod(0o444)
    with without_privilege(), pytest.raises(PermissionError, match="read-only"):
        write(shared / "a")
    assert (shared / "a").read_bytes() == b"old"


@AS_ROOT
@pytest.mark.parametrize("user", [0, NOBODY])
def test_the_owner_and_the_group_stay(user, shared):
    write(path := shared / "a", b"a longer one")
    os.chown(path, 1234, 4321)
    path.chmod(0o666)
    with without_privilege() if user else nullcontext():
        write(path)
    assert (path.stat().st_uid, path.stat().st_gid, path.read_bytes()) == (1234, 4321, b"new")
    assert os.listdir(shared) == ["a"]


def test_a_writable_file_in_a_read_only_folder(shared):
    write(shared / "a", b"old")
    (shared / "a").chmod(0o666)
    shared.chmod(0o555)
    with without_privilege():
        write(shared / "a")
        with pytest.raises(PermissionError, match="/b'"):
            write(shared / "b")
    assert (shared / "a").read_bytes() == b"new"
