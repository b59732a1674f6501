"""Makes `paddle` another name for `dygrad`."""

import sys
from collections.abc import Callable
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from dygrad._binding.api import api
from dygrad._binding.lazy import with_getattr
from dygrad._paddle.import_only import Placeholder, submodules, table
from dygrad.kernels.core.errors import PreconditionNotMetError

__all__ = ["install_as_paddle"]


@api
def install_as_paddle() -> None:
    """Make `import paddle`, and every `paddle.x.y`, give dygrad's own module objects.

    This holds for the rest of the process and for its `multiprocessing` children, whether or not
    PaddlePaddle is installed. Call it before anything imports `paddle`. Calling it again is harmless.
    `__version__` becomes that of the Paddle release whose API dygrad follows.
    """
    present = sys.modules.get("paddle")
    if present is not None and present is not sys.modules["dygrad"]:
        origin = getattr(present, "__file__", None) or repr(present)
        raise PreconditionNotMetError(
            f"install_as_paddle: paddle is already imported, from {origin}, and the modules that hold it "
            "would keep using it. Call dygrad.install_as_paddle() before the first `import paddle`, or "
            "start the script with `python -m dygrad run script.py`."
        )
    if _ALIASES not in sys.meta_path:
        sys.meta_path.insert(0, _ALIASES)
        _extend_to_spawned_children()
    # Scripts compare this with the Paddle release that they need.
    vars(sys.modules["dygrad"]).update(__version__="3.3.1", __git_commit__="unknown")
    _alias_loaded_modules()


class _Aliases:
    """The import finder and loader of `paddle.*`."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name.partition(".")[0] != "paddle":
            return None
        loader: Any = self
        if (real := _real_spec(name)) is None:
            return ModuleSpec(name, loader, is_package=True) if name in table() else None
        is_package = real.submodule_search_locations is not None
        return ModuleSpec(name, loader, origin=real.origin, is_package=is_package)

    def create_module(self, spec: ModuleSpec) -> None:
        # A blank one is made. Given the real module, the import system would overwrite its __spec__.
        return None

    def exec_module(self, blank: ModuleType) -> None:
        name = blank.__name__
        if _real_spec(name) is None:
            sys.modules[name] = _absent_module(name)
        else:
            import_module(_real_name(name))
            _alias_loaded_modules()


_ALIASES = _Aliases()


def _real_name(alias: str) -> str:
    return "dygrad" + alias.removeprefix("paddle")


def _real_spec(alias: str) -> ModuleSpec | None:
    from importlib.util import find_spec  # Not at the top, since importing it is slow.

    try:
        return find_spec(_real_name(alias))
    except ModuleNotFoundError:  # Nor is there a package around it.
        return None


def _absent_module(name: str) -> Placeholder:
    module = Placeholder(name)
    module.__path__, module.__spec__ = [], ModuleSpec(name, None, is_package=True)
    return module


def _alias_loaded_modules() -> None:
    # Importing a module binds it in its package, which would replace a function of the same name. A module
    # that is already in sys.modules is not imported again.
    for real, module in sys.modules.copy().items():
        name = "paddle" + real.removeprefix("dygrad")
        if real.partition(".")[0] != "dygrad" or sys.modules.get(name) is module:
            continue
        sys.modules[name], members = module, vars(module)
        if name in table():
            with_getattr(module)
        for child in submodules().get(name, ()):
            members.setdefault("__path__", [])  # Paddle's is a package.
            if not isinstance(members.get(child, module), ModuleType):
                sys.modules.setdefault(f"{name}.{child}", _absent_module(f"{name}.{child}"))


class _InstallWhenUnpickled:
    def __reduce__(self) -> tuple[Callable[[], None], tuple[()]]:
        return install_as_paddle, ()


def _extend_to_spawned_children() -> None:
    """A spawned child unpickles its preparation data, and only then imports the parent's script."""
    from multiprocessing import spawn

    original = spawn.get_preparation_data

    def get_preparation_data(name: str) -> dict[str, Any]:
        data = original(name)
        if name == "ignore":  # the fork server, which unpickles nothing and so must not import the script
            data.pop("init_main_from_path", None)
        return {**data, "dygrad_as_paddle": _InstallWhenUnpickled()}

    spawn.get_preparation_data = get_preparation_data
