"""The gradient of a few rows of a table."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dygrad.kernels.core.dtype import DType, bfloat16, float16, float32, int64
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.stand_in import StandIn
from dygrad.kernels.core.tensor import Tensor, empty, require_tensor
from dygrad.kernels.ops.copy import cast, concat, full
from dygrad.kernels.ops.creation import arange
from dygrad.kernels.ops.index import index_add, index_put, nonzero, take
from dygrad.kernels.ops.scan import cumsum
from dygrad.kernels.ops.view import broadcast, reshape

if TYPE_CHECKING:
    from dygrad.kernels.core.device import Device
    from dygrad.kernels.core.place import Place

Piece = tuple[Tensor, Tensor]


class SelectedRows(StandIn):
    """A tensor of `height` rows that is zero except that `values[i]` is added at row `indices[i]`.

    Scaling keeps it sparse. Any other computation on it uses the dense tensor that it stands for.
    """

    # Sums keep their pieces apart until they are read, so that many additions cost linear time.
    __slots__ = ("_count", "_pieces", "height")
    type = "SELECTED_ROWS"

    def __init__(self, indices: Tensor, values: Tensor, height: int) -> None:
        indices = require_tensor(indices, "SelectedRows", "indices")
        values = require_tensor(values, "SelectedRows", "values")
        if not indices.dtype.is_integer or indices.ndim != 1 or indices._shape != values._shape[:1]:
            raise InvalidArgumentError(
                f"SelectedRows: indices must be one integer for each row of values, but indices is "
                f"{indices.dtype.name} {indices.shape} and values is {values.shape}."
            )
        self._pieces = [(indices if indices.dtype is int64 else cast(indices, int64), values)]
        self._count = indices._numel
        self.height = height

    @classmethod
    def _from_pieces(cls, pieces: list[Piece], count: int, height: int) -> SelectedRows:
        rows = cls.__new__(cls)
        rows._pieces, rows._count, rows.height = pieces, count, height
        return rows

    def _joined(self) -> Piece:
        if len(self._pieces) > 1:
            indices, values = zip(*self._pieces, strict=True)
            joined = concat(*indices, 0), concat(*values, 0)
            if joined[1].stop_gradient and not all(piece.stop_gradient for piece in values):
                return joined  # Read under no_grad: the pieces keep the history.
            self._pieces = [joined]
        return self._pieces[0]

    @property
    def indices(self) -> Tensor:
        """The row that each of `values` belongs to. A row may occur several times."""
        return self._joined()[0]

    @property
    def values(self) -> Tensor:
        """The stored rows."""
        return self._joined()[1]

    @property
    def _shape(self) -> tuple[int, ...]:
        return (self.height, *self._pieces[0][1]._shape[1:])

    @property
    def _device(self) -> Device:
        return self._pieces[0][1]._device

    @property
    def shape(self) -> list[int]:
        """The shape of the dense tensor."""
        return list(self._shape)

    @property
    def dtype(self) -> DType:
        """The dtype of the values."""
        return self._pieces[0][1].dtype

    @property
    def place(self) -> Place:
        """The device of the values."""
        return self._device.place

    def is_selected_rows(self) -> bool:
        """Always True."""
        return True

    def is_dense(self) -> bool:
        """Always False."""
        return False

    def rows(self) -> list[int]:
        """The indices, with their repeats."""
        return list(self.indices.tolist())

    def _representatives(self) -> tuple[Tensor, Tensor]:
        """Each position, and the last one that names the same row."""
        indices, positions = self.indices, arange(self._count, int64, self._device)
        # Only the touched entries of this table are ever written or read.
        table = empty((self.height,), int64, self._device)
        return positions, take(index_put.inplace(table, indices, positions, 0), indices, 0)

    def _summed(self, repeat_sums: bool = False) -> SelectedRows:
        """`merged()`, except that off the host every index stays, since counting the rows would wait.

        One of a row's repeats then holds its sum. The others hold zeros, or with `repeat_sums` the sum too,
        for a caller that writes whole rows.
        """
        if self._device.backend is None:
            return self.merged()
        _, representative = self._representatives()
        sums = _summed_rows(self.values._shape, representative, self.values)
        return self._with_values(take(sums, representative, 0) if repeat_sums else sums)

    def _compacted(self) -> SelectedRows:
        """`merged()`, except that off the host there are `height` entries. The spare ones add zeros."""
        if self._device.backend is None:
            return self.merged()
        indices, values = self._joined()
        positions, representative = self._representatives()
        slots = take(cumsum(cast(representative == positions, int64), 0) - 1, representative, 0)
        rows = index_put(broadcast(indices[:1], (self.height,)), slots, indices, 0)
        return SelectedRows(rows, _summed_rows(self._shape, slots, values), self.height)

    def merged(self) -> SelectedRows:
        """The same gradient with each row once."""
        indices, values = self._joined()
        positions, representative = self._representatives()
        kept = reshape(nonzero(representative == positions), (-1,))
        if kept._numel == self._count:
            return self
        sums = _summed_rows(values._shape, representative, values)
        return SelectedRows(take(indices, kept, 0), take(sums, kept, 0), self.height)

    def to_dense(self) -> Tensor:
        """The dense tensor, with repeated rows summed."""
        return _summed_rows(self._shape, *self._joined())

    _as_dense = to_dense

    def _with_values(self, values: Tensor) -> SelectedRows:
        return SelectedRows(self.indices, values, self.height)

    def astype(self, dtype: object) -> SelectedRows:
        """The same rows in another dtype."""
        return self._with_values(cast(self.values, dtype))

    def detach(self) -> SelectedRows:
        """The same rows with no history."""
        return self._with_values(self.values.detach())

    def clone(self) -> SelectedRows:
        """A copy of the rows."""
        return SelectedRows(self.indices.clone(), self.values.clone(), self.height)

    def __mul__(self, factor: float | Tensor) -> SelectedRows | Tensor:
        return self._with_values(self.values * factor) if _is_scalar(factor) else self.to_dense() * factor

    __rmul__ = __mul__

    def __truediv__(self, divisor: float | Tensor) -> SelectedRows | Tensor:
        return self._with_values(self.values / divisor) if _is_scalar(divisor) else self.to_dense() / divisor

    def __neg__(self) -> SelectedRows:
        return self._with_values(-self.values)

    def __repr__(self) -> str:
        return f"SelectedRows(shape={self.shape}, dtype={self.dtype.name}, rows={self._count})"


def _is_scalar(value: object) -> bool:
    return isinstance(value, int | float) or getattr(value, "ndim", None) == 0


def _summed_rows(shape: tuple[int, ...], indices: Tensor, values: Tensor) -> Tensor:
    if values.dtype in (float16, bfloat16):
        return cast(_summed_rows(shape, indices, cast(values, float32)), values.dtype)
    return index_add.inplace(full(shape, 0, values.dtype, values._device), indices, values, 0)
