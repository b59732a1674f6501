"""Fetching weight files into a cache folder."""

from __future__ import annotations

import hashlib
import os
from urllib.parse import urlsplit

from dygrad._atomic import replacing
from dygrad._binding.api import api
from dygrad._paths import as_path
from dygrad.kernels.core.errors import InvalidArgumentError, UnavailableError

__all__ = ["WEIGHTS_HOME", "get_weights_path_from_url"]

WEIGHTS_HOME = os.path.join(
    os.path.expanduser(os.environ.get("XDG_CACHE_HOME") or "~/.cache"), "dygrad", "weights"
)
_CHUNK = 1 << 20
_TIMEOUT_SECONDS = 60


@api
def get_weights_path_from_url(url: str, md5sum: str | None = None) -> str:
    """The path of the file in WEIGHTS_HOME. It is downloaded if it is absent or fails the `md5sum` check."""
    from http.client import HTTPException
    from urllib.request import urlopen

    op = "get_weights_path_from_url"
    parts = urlsplit(url if isinstance(url, str) else "")
    name = os.path.basename(parts.path)
    if parts.scheme not in ("http", "https") or name in ("", ".", ".."):
        raise InvalidArgumentError(f"{op}: url must be the http or https address of a file, but is {url!r}.")
    # A folder for each address, because many files are called model.pdparams.
    path = os.path.join(
        as_path(WEIGHTS_HOME, op, "WEIGHTS_HOME"), hashlib.sha256(url.encode()).hexdigest()[:16], name
    )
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
