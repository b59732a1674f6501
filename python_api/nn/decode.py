"""Decoding one step at a time, and beam search."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from dygrad._binding.api import api
from dygrad._binding.numbers import integer
from dygrad._binding.operands import in_dtype
from dygrad.kernels.core.dtype import bool_, default_dtype, int64
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError, UnimplementedError
from dygrad.kernels.core.layout import parse_int
from dygrad.kernels.core.nesting import map_leaves, tensors_in
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.ops.copy import full
from dygrad.kernels.ops.creation import arange
from dygrad.kernels.ops.index import take
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.softmax import log_softmax
from dygrad.kernels.ops.view import reshape, transpose
from dygrad.nn.functional.extension import gather_tree
from dygrad.tensor.joining import stack

__all__ = ["BeamSearchDecoder", "Decoder", "dynamic_decode"]

_UNLIKELY = -1e9  # Finite, so that beams that are not yet in use still have an order.


@api
class Decoder:
    """What `dynamic_decode` drives. Inputs, states and outputs are tensors, or nests of them."""

    def initialize(self, inits: Any) -> tuple[Any, Any, Tensor]:
        """The first inputs and states, and a mask of the sequences that are finished."""
        raise UnimplementedError(f"{type(self).__name__} must define initialize.")

    def step(self, time: Tensor, inputs: Any, states: Any, **kwargs: Any) -> tuple[Any, Any, Any, Tensor]:
        """The outputs of a step, then the next states, inputs and mask."""
        raise UnimplementedError(f"{type(self).__name__} must define step.")

    def finalize(self, outputs: Any, final_states: Any, sequence_lengths: Tensor) -> tuple[Any, Any]:
        """The results, from the outputs of all steps, with time first."""
        return outputs, final_states

    @property
    def tracks_own_finished(self) -> bool:
        """Whether `step` remembers which sequences have finished, as it must if it reorders them."""
        return False


def _merged(x: Tensor) -> Tensor:
    if require_tensor(x, "BeamSearchDecoder", "each input and state").ndim < 2:
        raise InvalidArgumentError(f"BeamSearchDecoder: a tensor must be [batch, beam, ...], not {x.shape}.")
    return reshape(x, (x._shape[0] * x._shape[1], *x._shape[2:]))


class BeamSearchDecoder(Decoder):
    """Keeps the `beam_size` likeliest sequences of a recurrent cell.

    `embedding_fn` turns tokens into the cell's inputs, and `output_fn` its outputs into logits. The cell sees
    the beams of each sample as consecutive rows; `tile_beam_merge_with_batch` lays out other tensors so.
    """

    class OutputWrapper(NamedTuple):
        scores: Tensor
        predicted_ids: Tensor
        parent_ids: Tensor

    class StateWrapper(NamedTuple):
        cell_states: Any
        log_probs: Tensor
        finished: Tensor
        lengths: Tensor

    def __init__(
        self,
        cell: Callable[..., Any],
        start_token: int,
        end_token: int,
        beam_size: int,
        embedding_fn: Callable[..., Any] | None = None,
        output_fn: Callable[..., Any] | None = None,
    ) -> None:
        op = "BeamSearchDecoder"
        self.cell, self.embedding_fn, self.output_fn = cell, embedding_fn, output_fn
        self.start_token = parse_int(start_token, op, "start_token")
        self.end_token = integer(end_token, op, "end_token", 0)
        self.beam_size = integer(beam_size, op, "beam_size", 1)
        self.kinf = -_UNLIKELY

    @staticmethod
    def tile_beam_merge_with_batch(x: Tensor, beam_size: int) -> Tensor:
        """Each row of x, `beam_size` times."""
        op = "tile_beam_merge_with_batch"
        return require_tensor(x, op, "x").repeat_interleave(integer(beam_size, op, "beam_size", 1), 0)

    # Subclasses in Paddle's projects call or replace the next four, and _beam_search_step.
    def _merge_batch_beams(self, x: Tensor) -> Tensor:
        return _merged(x)

    def _split_batch_beams(self, x: Tensor) -> Tensor:
        if require_tensor(x, "BeamSearchDecoder", "each result of the cell").ndim == 0:
            raise InvalidArgumentError(
                "BeamSearchDecoder: each result of the cell needs a row for each beam."
            )
        return reshape(x, (x._shape[0] // self.beam_size, self.beam_size, *x._shape[1:]))

    def _expand_to_beam_size(self, x: Tensor) -> Tensor:
        return self._split_batch_beams(BeamSearchDecoder.tile_beam_merge_with_batch(x, self.beam_size))

    def _gather(self, x: Tensor, indices: Tensor, batch_size: int) -> Tensor:
        rows = indices + arange(indices._shape[0], int64, x._device)[:, None] * x._shape[1]
        return reshape(take(_merged(x), _merged(rows), 0), (*indices._shape, *x._shape[2:]))

    def _embedded(self, tokens: Tensor) -> Any:
        return tokens if self.embedding_fn is None else self.embedding_fn(tokens)

    def initialize(self, initial_cell_states: Any) -> tuple[Any, StateWrapper, Tensor]:
        """Starts each sample with one live beam, from the cell's states of shape [batch, ...]."""
        found = tensors_in(initial_cell_states)
        if not found or found[0].ndim == 0:
            raise InvalidArgumentError("BeamSearchDecoder: inits must hold the cell's states, [batch, ...].")
        self.batch_size, device = found[0]._shape[0], found[0]._device
        shape = self.batch_size, self.beam_size
        is_first = arange(self.beam_size, int64, device) == 0
        state = self.StateWrapper(
            map_leaves(self._expand_to_beam_size, initial_cell_states),
            where(is_first, full(shape, 0, default_dtype(), device), _UNLIKELY),
            full(shape, False, bool_, device),
            full(shape, 0, int64, device),
        )
        return self._embedded(full(shape, self.start_token, int64, device)), state, state.finished

    def _beam_search_step(
        self, time: Tensor, logits: Tensor, next_cell_states: Any, beam_state: StateWrapper
    ) -> tuple[OutputWrapper, StateWrapper]:
        self.vocab_size = size = require_tensor(logits, "BeamSearchDecoder", "the logits")._shape[-1]
        if logits.ndim != 3 or self.end_token >= size:
            raise InvalidArgumentError(
                f"BeamSearchDecoder: the logits must be [batch, beam, more than {self.end_token}], "
                f"but they are {logits.shape}."
            )
        # A finished beam repeats the end token, at no cost.
        ended = where(arange(size, int64, logits._device) == self.end_token, 0.0, _UNLIKELY)
        totals = where(beam_state.finished[:, :, None], ended, log_softmax(logits, 2))
        totals = totals + beam_state.log_probs[:, :, None]
        scores, best = reshape(totals, (logits._shape[0], self.beam_size * size)).topk(self.beam_size)
        parents, tokens = best // size, best % size
        cell_states, finished, lengths = map_leaves(
            lambda x: self._gather(x, parents, logits._shape[0]),
            (next_cell_states, beam_state.finished, beam_state.lengths),
        )
        lengths, finished = lengths + in_dtype(~finished, int64), finished | (tokens == self.end_token)
        state = self.StateWrapper(cell_states, scores, finished, lengths)
        return self.OutputWrapper(scores, tokens, parents), state

    def step(
        self, time: Tensor, inputs: Any, states: StateWrapper, **kwargs: Any
    ) -> tuple[OutputWrapper, StateWrapper, Any, Tensor]:
        """Extends each beam by each token, and keeps the best. `kwargs` go to the cell."""
        if not hasattr(states, "cell_states"):
            raise InvalidTypeError("BeamSearchDecoder: states must come from initialize or an earlier step.")
        results = self.cell(*map_leaves(self._merge_batch_beams, (inputs, states.cell_states)), **kwargs)
        outputs, cell_states = map_leaves(self._split_batch_beams, results)
        logits = outputs if self.output_fn is None else self.output_fn(outputs)
        output, state = self._beam_search_step(time, logits, cell_states, states)
        return output, state, self._embedded(output.predicted_ids), state.finished

    def finalize(
        self, outputs: OutputWrapper, final_states: Any, sequence_lengths: Tensor
    ) -> tuple[Tensor, Any]:
        """The tokens of each final beam, as [time, batch, beam]."""
        return gather_tree(outputs.predicted_ids, outputs.parent_ids), final_states

    @property
    def tracks_own_finished(self) -> bool:
        return True


def _held(finished: Tensor, old: Any, new: Any) -> Any:
    def hold(before: Tensor, after: Tensor) -> Tensor:
        return where(reshape(finished, finished._shape + (1,) * (after.ndim - finished.ndim)), before, after)

    return map_leaves(hold, old, new)


@api
def dynamic_decode(
    decoder: Decoder,
    inits: object = None,
    max_step_num: int | None = None,
    output_time_major: bool = False,
    impute_finished: bool = False,
    is_test: bool = False,
    return_length: bool = False,
    **kwargs: Any,
) -> tuple[Any, ...]:
    """Step a decoder until all its sequences have finished, or through step `max_step_num`, counted from 0.

    Returns the outputs as [batch, time, ...], the last states, and with `return_length` the lengths.
    `impute_finished` keeps the states of finished sequences. `kwargs` go to the decoder's `step`.
    """
    limit = None if max_step_num is None else integer(max_step_num, "dynamic_decode", "max_step_num", 0)
    inputs, states, finished = decoder.initialize(inits)
    lengths = full(finished._shape, 0, int64, finished._device)
    steps: list[Any] = []
    while not steps or not (finished.all() or (limit is not None and len(steps) > limit)):
        time = full((1,), len(steps), int64, finished._device)
        outputs, next_states, inputs, ended = decoder.step(time, inputs, states, **kwargs)
        steps.append(outputs)
        if decoder.tracks_own_finished:
            finished, lengths = ended, getattr(next_states, "lengths", lengths)
        else:
            finished = finished | ended
            lengths = lengths + in_dtype(~finished, int64)
            next_states = _held(finished, states, next_states) if impute_finished else next_states
        states = next_states
    outputs = map_leaves(lambda *parts: stack(parts), *steps)
    with suppress(NotImplementedError):  # Paddle's way to say that there is nothing left to do.
        outputs, states = decoder.finalize(outputs, states, lengths)
    if not output_time_major:
        outputs = map_leaves(lambda x: transpose(x, (1, 0, *range(2, x.ndim))), outputs)
    return (outputs, states, lengths) if return_length else (outputs, states)
