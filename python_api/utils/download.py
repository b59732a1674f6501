"""Fetching files into a cache folder."""

from __future__ import annotations

import hashlib
import os
import tarfile
import zipfile
import zlib
from collections.abc import Iterable
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

from dygrad._atomic import replacing
from dygrad._binding.api import api
from dygrad._binding.numbers import choice
from dygrad._paths import as_path
from dygrad.kernels.core.errors import InvalidArgumentError, UnavailableError

__all__ = ["WEIGHTS_HOME", "get_path_from_url", "get_weights_path_from_url", "is_url"]

WEIGHTS_HOME = os.path.join(
    os.path.expanduser(os.environ.get("XDG_CACHE_HOME") or "~/.cache"), "dygrad", "weights"
)
_CHUNK = 1 << 20
_TIMEOUT_SECONDS = 60


@api
def is_url(path: str) -> bool:
    """Whether the text is an http or https address."""
    return path.startswith(("http://", "https://"))


@api
def get_weights_path_from_url(url: str, md5sum: str | None = None) -> str:
    """The path of the file in WEIGHTS_HOME. It is downloaded if it is absent or fails the `md5sum` check."""
    op = "get_weights_path_from_url"
    name = _file_name(url, op)
    # A folder for each address, because many files are called model.pdparams.
    folder = hashlib.sha256(url.encode()).hexdigest()[:16]
    return _fetch(url, os.path.join(as_path(WEIGHTS_HOME, op, "WEIGHTS_HOME"), folder, name), md5sum, op)


@api
def get_path_from_url(
    url: str,
    root_dir: str | os.PathLike[str],
    md5sum: str | None = None,
    check_exist: bool = True,
    decompress: bool = True,
    method: str = "get",
) -> str:
    """The path of the file in `root_dir`, or of what a tar or zip archive unpacks to there.

    It is downloaded if it is absent or fails the `md5sum` check. As in Paddle, `check_exist` changes nothing.
    """
    op = "get_path_from_url"
    choice(method, op, "method", "get", "wget")
    path = _fetch(url, os.path.join(as_path(root_dir, op, "root_dir"), _file_name(url, op)), md5sum, op)
    return (
        _decompress(path) if decompress and (tarfile.is_tarfile(path) or zipfile.is_zipfile(path)) else path
    )


def _file_name(url: str, op: str) -> str:
    parts = urlsplit(url if isinstance(url, str) else "")
    name = os.path.basename(parts.path)
    if parts.scheme not in ("http", "https") or name in ("", ".", ".."):
        raise InvalidArgumentError(f"{op}: url must be the http or https address of a file, but is {url!r}.")
    return name


def _fetch(url: str, path: str, md5sum: str | None, op: str) -> str:
    from http.client import HTTPException
    from urllib.request import urlopen

    if os.path.isfile(path) and (md5sum is None or _md5_of(path) == md5sum.lower()):
        return path
    digest = hashlib.md5(usedforsecurity=False)
    try:
        with urlopen(url, timeout=_TIMEOUT_SECONDS) as response, replacing(path) as file:
            while chunk := response.read(_CHUNK):
                digest.update(chunk)
                file.write(chunk)
            if response.length:
                raise HTTPException(f"the connection closed {response.length} bytes too early")
            if md5sum is not None and digest.hexdigest() != md5sum.lower():
                raise HTTPException(f"its md5 is {digest.hexdigest()}, but md5sum is {md5sum}")
    except (OSError, HTTPException) as error:
        raise UnavailableError(
            f"{op}: cannot download {url}: {error}. You can put the file at {path}."
        ) from None
    return path


def _md5_of(path: str) -> str:
    digest = hashlib.md5(usedforsecurity=False)
    with open(path, "rb") as file:
        while chunk := file.read(_CHUNK):
            digest.update(chunk)
    return digest.hexdigest()


def _decompress(fname: str) -> str:
    """Unpack an archive beside itself. The result is its one top entry, or else a folder named after it."""
    folder = os.path.dirname(fname)
    # Files are moved in whole, since another rank may be reading those that it has unpacked.
    with TemporaryDirectory(dir=folder or ".") as staging:
        try:
            if tarfile.is_tarfile(fname):
                with tarfile.open(fname) as archive:
                    archive.extractall(staging, filter="data")
            else:
                with zipfile.ZipFile(fname) as files:
                    files.extractall(staging)
        except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError) as error:
            raise InvalidArgumentError(f"download: cannot unpack {fname}: {error}.") from None
        tops = os.listdir(staging)
        result = os.path.join(folder, tops[0]) if len(tops) == 1 else os.path.splitext(fname)[0]
        for inside, folders, names in os.walk(staging):
            target = os.path.join(folder if len(tops) == 1 else result, os.path.relpath(inside, staging))
            os.makedirs(target, exist_ok=True)
            for name in names + [name for name in folders if os.path.islink(os.path.join(inside, name))]:
                os.replace(os.path.join(inside, name), os.path.join(target, name))
    return result


def _get_unique_endpoints(trainer_endpoints: Iterable[str]) -> set[str]:
    """The first endpoint of each host. Projects let only those ranks download."""
    return set({point.partition(":")[0]: point for point in sorted(trainer_endpoints, reverse=True)}.values())
