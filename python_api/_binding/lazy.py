"""The modules and names that are imported at their first use, which keeps `import dygrad` quick."""

import builtins
import os
import sys
from _thread import RLock
from collections.abc import Mapping
from functools import partial
from importlib import import_module
from importlib.machinery import PathFinder
from itertools import accumulate
from types import ModuleType
from typing import Any

from dygrad._paddle.import_only import look_up, table
from dygrad._paddle.missing import ADVICE, ELSEWHERE
from dygrad._variant import ABSENT_PACKAGES, absent_attribute
from dygrad.kernels.core.tensor import Tensor

_SUBMODULES = (
    "amp",
    "audio",
    "backends",
    "base",
    "callbacks",
    "compat",
    "cuda",
    "distributed",
    "distribution",
    "fft",
    "func",
    "functional",
    "geometric",
    "hapi",
    "incubate",
    "inference",
    "io",
    "jit",
    "linalg",
    "metric",
    "nn",
    "onnx",
    "optimizer",
    "profiler",
    "quantization",
    "random",
    "regularizer",
    "signal",
    "sparse",
    "special",
    "static",
    "testing",
    "text",
    "utils",
    "version",
    "vision",
)
MODULES = tuple(name for name in _SUBMODULES if f"dygrad.{name}" not in ABSENT_PACKAGES)

# For each module: its names that are also Tensor methods, then those that are only functions.
FAMILIES = {
    "dygrad.tensor.arrangement": (
        "atleast_1d atleast_2d atleast_3d broadcast_shape broadcast_shapes broadcast_tensors dsplit hsplit"
        " is_empty matrix_transpose rank reverse rot90 split_with_sizes swapdims tensor_split vsplit",
        "column_stack concatenate crop dstack row_stack",
    ),
    "dygrad.tensor.diagonals": (
        "diag diagflat tril tril_ triu triu_",
        "",
    ),
    "dygrad.tensor.repetition": (
        "broadcast_to expand expand_as flip repeat_interleave roll tile",
        "",
    ),
    "dygrad.tensor.sampling": (
        "bernoulli_ multinomial",
        "bernoulli random_crop randperm",
    ),
    "dygrad.tensor.scattering": (
        "index_add index_add_ index_put index_put_ put_along_axis scatter scatter_ scatter_add scatter_add_"
        " scatter_nd scatter_nd_add scatter_reduce",
        "",
    ),
    "dygrad.tensor.complexes": (
        "angle as_complex as_real conj imag isreal polar real view_as_complex view_as_real",
        "complex",
    ),
    "dygrad.tensor.differences": (
        "cdist cumulative_trapezoid diff dist renorm renorm_ trapezoid",
        "pdist",
    ),
    "dygrad.tensor.placement": (
        "argwhere block_diag diag_embed diagonal_scatter fill_diagonal_ fill_diagonal_tensor"
        " fill_diagonal_tensor_ index_fill index_fill_ masked_scatter masked_scatter_ select_scatter"
        " slice_scatter take take_along_dim",
        "tril_indices triu_indices",
    ),
    "dygrad.tensor.products": (
        "cross inner kron tensordot trace",
        "einsum ger vecdot",
    ),
    "dygrad.tensor._algorithms.draws": ("", "binomial poisson standard_gamma"),
    "dygrad.tensor.routing": ("multiplex shard_index", ""),
    "dygrad.tensor.sets": (
        "isin unique unique_consecutive",
        "",
    ),
    "dygrad.tensor.sorting": (
        "argsort bucketize cummax cummin kthvalue mode msort sort topk",
        "searchsorted",
    ),
    "dygrad.tensor.special": (
        "digamma digamma_ erfinv erfinv_ gammainc gammainc_ gammaincc gammaincc_ gammaln gammaln_ i0 i0_"
        " i0e i1 i1e lgamma lgamma_ logcumsumexp multigammaln multigammaln_ polygamma polygamma_ sinc sinc_",
        "",
    ),
    "dygrad.tensor.stat": (
        "bincount histogram histogram_bin_edges histogramdd median nanmean nanmedian nanquantile nansum"
        " quantile reduce_as",
        "",
    ),
    "dygrad.tensor._rare.digits": (
        "frexp gcd gcd_ lcm lcm_ ldexp ldexp_ nextafter",
        "",
    ),
    "dygrad.tensor._rare.draws": (
        "cauchy_ exponential_ geometric_ log_normal_ random_ top_p_sampling",
        "log_normal",
    ),
    "dygrad.tensor._rare.rebinding": (
        "apply apply_ cast_ get_tensor resize_ set_",
        "",
    ),
    "dygrad.tensor._rare.spellings": (
        "",
        "BFloat16Tensor BoolTensor ByteTensor CharTensor DoubleTensor FloatTensor HalfTensor IntTensor"
        " LongTensor ShortTensor as_tensor asarray range tolist",
    ),
    "dygrad.tensor._rare.tuples": (
        "combinations vander",
        "cartesian_prod",
    ),
    "dygrad.backends": ("", "get_float32_matmul_precision set_float32_matmul_precision"),
    "dygrad.tensor._norms": ("norm", ""),
    "dygrad._paddle.alias": ("", "install_as_paddle"),
    "dygrad.nn.functional": ("", "adaptive_avg_pool1d conv1d conv2d conv3d group_norm layer_norm"),
    "dygrad.nn.param_attr": ("", "ParamAttr"),
    "dygrad.nn.parameter": ("", "LazyGuard create_parameter"),
    "dygrad.amp": (
        "",
        "autocast get_autocast_cpu_dtype get_autocast_dtype get_autocast_gpu_dtype is_autocast_enabled",
    ),
    "dygrad.framework.io": ("", "load save"),
    "dygrad.hapi": ("", "Model flops summary"),
    "dygrad.distributed.parallel": ("", "DataParallel"),
    "dygrad.linalg._solvers": ("inverse", ""),
    "dygrad.linalg._factors": ("cholesky eigvalsh", ""),
    "dygrad.signal": ("istft stft", ""),
    "dygrad.utils.dlpack": ("", "to_dlpack"),
}
MODULE_OF = {name: module for module, groups in FAMILIES.items() for name in " ".join(groups).split()}
# Methods whose functions are in dygrad.linalg alone.
LINALG_METHODS = (
    "cholesky_inverse cholesky_solve cond corrcoef cov eig eigvals householder_product lstsq lu lu_unpack"
    " matrix_power multi_dot ormqr pca_lowrank pinv qr slogdet solve svd_lowrank"
)
SPARSE_METHODS = (
    "coalesce cols crows dense_dim indices is_coalesced is_same_shape is_sparse is_sparse_coo is_sparse_csr"
    " nnz sparse_dim to_dense to_sparse_coo to_sparse_csr values"
)


_lock = RLock()
os.register_at_fork(after_in_child=lambda: globals().update(_lock=RLock()))


def module(name: str) -> ModuleType:
    """Import a module, safely beside other threads.

    Python locks a module before its package, so two threads that enter one package by different modules
    can deadlock. Here they take turns, and packages come first. The wait is bounded, since the other thread
    may in turn be waiting for a module that this one imports with a statement.
    """
    lock = _lock
    has_turn = lock.acquire(timeout=5)
    try:
        return [import_module(path) for path in accumulate(name.split("."), "{}.{}".format)][-1]
    finally:
        if has_turn:
            lock.release()


def finish_module(name: str, lazy: Mapping[str, str] = {}, also: str = "") -> None:
    """Give a public module a `__getattr__`, and likewise its submodules that are loaded.

    That imports a submodule, or a name of `lazy` from the module that it maps to, or says what is missing.
    With no `__all__`, the module offers all that it holds, but for private names and modules, and `also`.
    """
    holder = sys.modules[name]
    held = [key for key, value in vars(holder).items() if key[0] != "_" and not isinstance(value, ModuleType)]
    if name != "dygrad":
        vars(holder).setdefault("__all__", sorted(held + also.split()))
    vars(holder)["__getattr__"] = partial(_look_up, holder, lazy)
    for key, member in vars(holder).items():
        if type(member) is ModuleType and member.__name__ == f"{name}.{key}" and key[0] != "_":
            with_getattr(member)


def with_getattr(holder: ModuleType) -> ModuleType:
    vars(holder).setdefault("__getattr__", partial(_look_up, holder, {}))
    return holder


def _look_up(holder: ModuleType, lazy: Mapping[str, str], name: str) -> Any:
    own, members = holder.__name__, vars(holder)
    if f"{own}.{name}" in ABSENT_PACKAGES:
        raise absent_attribute(f"{own}.{name}")
    if name == "__all__" and own == "dygrad":  # `import *` also brings the tensor functions
        rare = [key for key, path in lazy.items() if ".tensor." in path and not hasattr(builtins, key)]
        return sorted({*rare, *(key for key in members if key[0] != "_")})
    if name in lazy:
        return members.setdefault(name, getattr(with_getattr(module(lazy[name])), name))
    if name in ELSEWHERE.get(own, "").split():
        return getattr(sys.modules[own.rpartition(".")[0]], name)
    if name.isidentifier() and name[0] != "_" and PathFinder.find_spec(name, members.get("__path__", [])):
        return with_getattr(module(f"{own}.{name}"))
    if sys.modules.get("paddle") is sys.modules["dygrad"] and not name.startswith("__"):
        alias = "paddle" + own.removeprefix("dygrad")
        if alias in table() and (found := look_up(alias, name)) is not None:
            return found
    raise AttributeError(f"module {own!r} has no attribute {name!r}. {ADVICE}")


class _Method:
    """Stands in for a method until the import of its module replaces it."""

    def __init__(self, path: str, name: str) -> None:
        self.path, self.name = path, name

    def __get__(self, tensor: Tensor | None, owner: type | None = None) -> Any:
        return getattr(module(self.path), self.name).__get__(tensor, owner)


_METHODS = {
    name: _Method(path, name)
    for path, names in [
        *((path, groups[0]) for path, groups in FAMILIES.items()),
        ("dygrad.tensor.repetition", "repeat"),
        ("dygrad.tensor.scattering", "put_along_axis_"),
        ("dygrad.linalg", LINALG_METHODS),
        ("dygrad.sparse._members", SPARSE_METHODS),
    ]
    for name in names.split()
}
for _name, _method in _METHODS.items():
    setattr(Tensor, _name, _method)


def attach_method(name: str, method: object) -> None:
    """Give Tensor a method. One that the user set while its module was not yet loaded stays."""
    if name not in _METHODS or vars(Tensor).get(name) is _METHODS[name]:
        setattr(Tensor, name, method)
