"""The best sequence of tags under a linear-chain model."""

from dygrad._binding.api import api
from dygrad._binding.operands import floating, in_dtype
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops.lattice import viterbi
from dygrad.kernels.ops.reduction import max
from dygrad.nn.functional._losses import whole_numbers
from dygrad.nn.layer.layers import Layer


@api(owns_errors=True)
def viterbi_decode(
    potentials: Tensor,
    transition_params: Tensor,
    lengths: Tensor,
    include_bos_eos_tag: bool = True,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """The best score of each sequence, and its tags, padded with zeros to the longest of `lengths`.

    `potentials` is [batch, time, tags], and `transition_params` is [from, to]. With `include_bos_eos_tag`,
    the last row of the transitions scores a sequence's first tag, and the row before it scores its last tag.
    """
    op = "viterbi_decode"
    x, lengths = floating(potentials, op, "potentials"), whole_numbers(op, "lengths", lengths)
    transitions = in_dtype(floating(transition_params, op, "transition_params"), x.dtype)
    scores, path = viterbi(x, transitions, lengths, bool(include_bos_eos_tag))
    return scores, path[:, : max(lengths, None, False).item() if lengths._numel else 0].contiguous()


class ViterbiDecoder(Layer):
    """`viterbi_decode` as a layer."""

    def __init__(
        self, transitions: Tensor, include_bos_eos_tag: bool = True, name: str | None = None
    ) -> None:
        super().__init__()
        self.transitions, self.include_bos_eos_tag, self.name = transitions, include_bos_eos_tag, name

    def forward(self, potentials: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        return viterbi_decode(potentials, self.transitions, lengths, self.include_bos_eos_tag)
