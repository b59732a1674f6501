"""The release of Paddle whose API dygrad follows, for scripts that test it. `__version__` is dygrad's."""

__all__ = ["full_version", "major", "minor", "patch", "rc"]

full_version = "3.3.1"
major, minor, patch = full_version.split(".")
rc = "0"
