"""Prints the table of Paddle's names that only import. It needs PaddlePaddle.

python -m tests.parity.import_only > python_api/_paddle/import_only.txt
"""

import ast
import inspect
import sys
from importlib import import_module
from pathlib import Path

# Paddle's own compilers and tools, of which only the package is listed.
INTERNALS = """
    _typing apy base.proto cinn decomposition distributed.auto_parallel.static distributed.auto_tuner
    distributed.launch distributed.passes distributed.transpiler incubate.cc jit.sot libs proto tensorrt
""".split()  # noqa: SIM905
# Compiled, so that no file names them.
COMPILED = ["base.libpaddle", "base.libpaddle.eager", "base.libpaddle.pir"]
# Projects ask whether these exist, and otherwise use their own Python. So they must not seem to.
PROBED = """
    _C_ops.* _legacy_C_ops.* nn.functional.flash_attention.flash_attn_v3 nn.functional.flash_attn_v3
""".split()  # noqa: SIM905


def paddles_modules():
    import paddle

    root = Path(paddle.__file__).parent
    for path in sorted(root.rglob("*.py")):
        name = ".".join(path.relative_to(root).with_suffix("").parts).removesuffix("__init__").rstrip(".")
        if not name.endswith("__main__") and not any(name.startswith(f"{inner}.") for inner in INTERNALS):
            yield name, path


def own_module(name):
    try:
        return import_module(f"dygrad.{name}".rstrip("."))
    except ModuleNotFoundError:
        return None


def offered(module, path, with_imports):
    """The names that a module defines and, for a package or `with_imports`, those that it imports."""
    body = ast.parse(path.read_text("utf-8")).body
    defined = {node.name for node in body if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    defined |= {ast.unparse(name) for node in body if isinstance(node, ast.Assign) for name in node.targets}
    with_imports |= path.stem == "__init__" or len(defined) < 5
    for name, value in vars(module).items():
        home = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", None)
        is_paddles = str(home).startswith("paddle") or inspect.isbuiltin(value)
        if not name.startswith("__") and (name in defined or (is_paddles and with_imports)):
            yield name, value


def rows():
    paths = dict(paddles_modules())
    ours = {name: module for name in paths if (module := own_module(name))}
    for name in ours:
        import_module(f"paddle.{name}".rstrip("."))
    theirs = {name: module for name in paths if (module := sys.modules.get(f"paddle.{name}".rstrip(".")))}
    homes = {}
    for name in sorted(theirs.keys() & ours.keys(), key=lambda name: (-name.count("."), name)):
        for member in getattr(ours[name], "__all__", dir(ours[name]) if not name else ()):
            if callable(value := getattr(theirs[name], member, None)):
                homes[id(value), member] = name
    for name in sorted({*paths, *COMPILED, *(name.rpartition(".")[0] for name in paths)}):
        entries = [] if name in ours or f"{name}.*" in PROBED else ["*"]
        for member, value in offered(theirs[name], paths[name], name in ours) if name in theirs else ():
            if f"{name}.{member}".lstrip(".") in [*paths, *PROBED] and not callable(value):
                continue
            if (name in ours and hasattr(ours[name], member)) or {f"{name}.*", f"{name}.{member}"} & {
                *PROBED
            }:
                continue
            home = homes.get((id(value), member))
            if inspect.ismodule(value) and value.__name__.endswith(f".{member}"):
                home = value.__name__.removeprefix("paddle").rpartition(".")[0].lstrip(".")
            if home is not None and home != name:
                entries.append(f"{member}@{home or '.'}")
            elif name in ours:
                entries.append(member)
        yield " ".join([name or ".", *sorted(entries)])


if __name__ == "__main__":
    print(*rows(), sep="\n")
