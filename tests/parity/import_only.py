"""Prints the table of Paddle's names that only import. It needs PaddlePaddle.

python -m tests.parity.import_only > python_api/_paddle/import_only.txt
"""

import ast
import inspect
import sys
from importlib import import_module
from itertools import product
from operator import attrgetter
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
# For two modules of dygrad's, where Paddle defines their names.
HELPERS = {
    "_paddle.internals": """
        amp amp.auto_cast base.framework base.core base.data_feeder base.dygraph.base dataset.common
        distributed distributed.fleet.utils.timer_helper framework framework.random incubate.jit jit.marker
        incubate nn.clip nn.functional nn.layer.layers static.amp
    """,
    "_paddle.fleet_internals": """
        distributed.collective distributed.communication.group distributed.fleet.layers.mpu.random
        distributed.fleet.recompute.recompute distributed.fleet.utils.log_util distributed.parallel_helper
    """,
}
# In base.core, but not in the build that this script reads.
GPU_BUILD = ["get_cuda_device_count", "nvprof_nvtx_pop", "nvprof_nvtx_push"]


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
    body = ast.parse(path.read_text("utf-8")).body if path else []
    defined = {node.name for node in body if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    defined |= {ast.unparse(name) for node in body if isinstance(node, ast.Assign) for name in node.targets}
    with_imports |= len(defined) < 5 or path.stem in ("__init__", "core", "layers")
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
    theirs |= {name: attrgetter(name)(theirs[""]) for name in COMPILED}
    homes = {
        (id(module), name.rpartition(".")[2]): name.rpartition(".")[0] for name, module in theirs.items()
    }
    for name in sorted(theirs.keys() & ours.keys(), key=lambda name: (-name.count("."), name)):
        for member in getattr(ours[name], "__all__", dir(ours[name]) if not name else ()):
            if callable(value := getattr(theirs[name], member, None)):
                homes[id(value), member] = name
    for helpers, sources in HELPERS.items():
        for member, source in product(dir(own_module(helpers)), sources.split()):
            if not member.startswith("__") and hasattr(theirs[source], member):
                homes.setdefault((id(getattr(theirs[source], member)), member), helpers)
    homes[id(theirs["base.core"].eager.Tensor), "Tensor"] = ""
    for name in sorted({*paths, *COMPILED, *(name.rpartition(".")[0] for name in paths)}):
        entries = [] if name in ours or f"{name}.*" in PROBED else ["*"]
        for member, value in offered(theirs[name], paths.get(name), name in ours) if name in theirs else ():
            if f"{name}.{member}".lstrip(".") in [*paths, *PROBED] and not callable(value):
                continue
            if (name in ours and hasattr(ours[name], member)) or {f"{name}.*", f"{name}.{member}"} & {
                *PROBED
            }:
                continue
            home = homes.get((id(value), member))
            if home is not None and home != name:
                entries.append(f"{member}@{home or '.'}")
            elif name in ours:
                entries.append(member)
        entries += [f"{member}@_paddle.internals" for member in GPU_BUILD if name == "base.core"]
        yield " ".join([name or ".", *sorted(entries)])


if __name__ == "__main__":
    print(*rows(), sep="\n")
