"""The errors for the parts of Paddle's API that dygrad lacks."""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import NoReturn

from dygrad._guards import guard_module

# What Paddle's Tensor has and dygrad's may lack. A member that dygrad defines is left as it is.
TENSOR_MEMBERS = """
apply apply_ block block_diag broadcast_shape broadcast_shapes broadcast_tensors cast_ cauchy_ cdouble cfloat
coalesce cols combinations complex128 complex64 concat create_parameter create_tensor crows dense_dim
exponential_ fill_diagonal_tensor fill_diagonal_tensor_ float16 float32 float64 frexp gammainc gammainc_
gammaincc gammaincc_ gcd gcd_ geometric_ get_map_tensor get_selected_rows get_strides get_tensor grad_
histogramdd householder_product i0 i0_ i0e i1 i1e indices inplace_version int16 int32 int64 int8 is_coalesced
is_dist is_same_shape is_sparse is_sparse_coo is_sparse_csr is_tensor istft layout lcm lcm_ ldexp ldexp_
log_normal_ lu lu_unpack multi_dot multigammaln multigammaln_ multiplex new_empty nextafter nnz num_shard
offset ormqr pca_lowrank placements process_mesh random_ reconstruct_from_ reduce_as renorm renorm_ resize_
rows scatter_nd scatter_reduce set_ set_string_list set_tensor set_vocab sparse_dim split_with_sizes stack
stft svd_lowrank to_dense to_sparse_coo to_sparse_csr top_p_sampling type uint8 value values vander
"""

# Paddle divides these packages into modules differently, so each module answers for its package's names.
_REGROUPED = ("dygrad.tensor", "dygrad.nn.functional", "dygrad.nn.layer")

_ADVICE = "If Paddle has it, dygrad does not implement it."


def missing_name(module: str, name: str) -> AttributeError:
    return AttributeError(f"module {module!r} has no attribute {name!r}. {_ADVICE}")


def missing_module(name: str) -> ModuleNotFoundError:
    return ModuleNotFoundError(f"No module named {name!r}. {_ADVICE}", name=name)


def _is_public(name: str) -> bool:
    return name.startswith("dygrad.") and "._" not in name and name.split(".")[1] not in ("kernels", "eager")


def _explain(module: ModuleType) -> None:
    package = module.__name__.rpartition(".")[0]

    def find_or_refuse(name: str) -> object:
        # Imported by an earlier attempt at this package, which Ctrl-C cut short.
        if submodule := sys.modules.get(f"{module.__name__}.{name}"):
            return submodule
        if package in _REGROUPED and not name.startswith("_"):
            value = getattr(sys.modules[package], name, None)
            if callable(value):
                return value
        raise missing_name(module.__name__, name)

    vars(module).setdefault("__getattr__", find_or_refuse)
    guard_module(module)


class _ExplainingLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _explain(module)


class _PublicModuleFinder:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        is_alias = name.startswith("paddle.") and sys.modules.get("paddle") is sys.modules.get("dygrad")
        if not _is_public(name.replace("paddle", "dygrad", 1) if is_alias else name):
            return None
        spec = PathFinder.find_spec(name, path)
        # An import gets the explanation. A probe by importlib.util.find_spec must still get None.
        if spec is None and sys._getframe(2).f_code.co_name == "_find_and_load_unlocked":
            raise missing_module(name)
        if spec is None or type(spec.loader) is not SourceFileLoader:
            return None
        spec.loader = _ExplainingLoader(name, spec.loader.path)
        return spec


def explain_missing_names(tensor_class: type) -> None:
    """Make Tensor, and every public module imported now or later, say what it lacks."""
    for name in TENSOR_MEMBERS.split():
        if name not in vars(tensor_class):
            setattr(tensor_class, name, MissingMember(f"Tensor.{name}"))
    for name, module in list(sys.modules.items()):
        if _is_public(name):
            _explain(module)
    guard_module(sys.modules["dygrad"])
    if PathFinder in sys.meta_path:
        sys.meta_path.insert(sys.meta_path.index(PathFinder), _PublicModuleFinder)


class MissingMember:
    """Stands in a class for a member that Paddle's has. A `__getattr__` would slow every other lookup."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: type | None = None) -> NoReturn:
        raise AttributeError(f"Paddle has {self._name}, but dygrad does not implement it.")
