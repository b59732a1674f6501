"""Names that Paddle has, and that dygrad lacks or keeps elsewhere."""

from typing import NoReturn

# What Paddle's Tensor has and dygrad's may lack. A member that dygrad defines is left as it is.
TENSOR_MEMBERS = """
create_parameter create_tensor get_map_tensor get_selected_rows grad_ num_shard offset placements process_mesh
reconstruct_from_ set_string_list set_tensor set_vocab
"""

# For each module, the names that Paddle defines there, and that dygrad defines elsewhere in the same package.
ELSEWHERE = {
    "dygrad.tensor.creation": """
        BFloat16Tensor BoolTensor ByteTensor CharTensor DoubleTensor FloatTensor HalfTensor IntTensor
        LongTensor ShortTensor arange asarray cauchy_ complex create_parameter diag diag_embed diagflat
        geometric_ linspace logspace polar range resize_ set_ split_with_sizes to_tensor tril tril_
        tril_indices triu triu_ triu_indices
    """,
    "dygrad.tensor.linalg": """
        bincount cdist cholesky cross diagonal dist eigvalsh histogram histogram_bin_edges histogramdd
        matrix_transpose norm permute t transpose transpose_ vecdot
    """,
    "dygrad.tensor.logic": "is_empty is_tensor",
    "dygrad.tensor.manipulation": """
        as_complex as_real as_strided atleast_1d atleast_2d atleast_3d block_diag broadcast_tensors
        broadcast_to cast_ chunk column_stack concat crop diagonal_scatter dsplit dstack expand expand_as
        fill_diagonal_ fill_diagonal_tensor fill_diagonal_tensor_ flip gather gather_nd hsplit hstack
        index_add index_add_ index_fill index_fill_ index_put index_put_ masked_fill masked_fill_
        masked_scatter masked_scatter_ narrow put_along_axis repeat_interleave roll rot90 row_stack scatter
        scatter_ scatter_add scatter_add_ scatter_nd scatter_nd_add scatter_reduce select_scatter shard_index
        slice slice_scatter split stack strided_slice take_along_axis tensor_split tensordot tile tolist
        unbind unfold unique unique_consecutive unstack view_as_complex view_as_real vsplit vstack
    """,
    "dygrad.tensor.math": """
        acos acos_ acosh acosh_ addmm addmm_ all amax amin angle any asin asin_ asinh asinh_ atan atan2 atan_
        atanh atanh_ baddbmm baddbmm_ bitwise_left_shift bitwise_left_shift_ bitwise_right_shift
        bitwise_right_shift_ broadcast_shape broadcast_shapes cartesian_prod combinations conj cos cos_ cosh
        cosh_ count_nonzero cummax cummin cumprod cumprod_ cumsum cumsum_ cumulative_trapezoid deg2rad diff
        digamma digamma_ erf erf_ erfinv erfinv_ exp exp_ expm1 expm1_ frexp gammainc gammainc_ gammaincc
        gammaincc_ gammaln gammaln_ gcd gcd_ i0 i0_ i0e i1 i1e inner inverse isfinite isin isinf isnan
        isneginf isposinf isreal kron lcm lcm_ ldexp ldexp_ lgamma lgamma_ log log10 log10_ log1p log1p_ log2
        log2_ log_ logaddexp logcumsumexp logit logit_ logsumexp max min mm multigammaln multigammaln_
        multiplex nanmean nansum nextafter outer polygamma polygamma_ prod rad2deg reduce_as renorm renorm_
        sigmoid sigmoid_ signbit sin sin_ sinc sinc_ sinh sinh_ stanh sum take tan tan_ tanh tanh_ trace
        trapezoid vander
    """,
    "dygrad.tensor.ops": """
        abs abs_ ceil ceil_ floor floor_ reciprocal reciprocal_ round round_ rsqrt rsqrt_ sqrt sqrt_ square
        square_
    """,
    "dygrad.tensor.random": """
        bernoulli bernoulli_ binomial exponential_ log_normal log_normal_ multinomial poisson random_ randperm
        standard_gamma
    """,
    "dygrad.tensor.search": """
        argmax argmin argsort argwhere bucketize kthvalue mode msort searchsorted sort top_p_sampling topk
        where where_
    """,
    "dygrad.tensor.stat": "mean numel std var",
    "dygrad.nn.functional.activation": "gumbel_softmax log_softmax softmax softmax_",
    "dygrad.nn.functional.common": "bilinear cosine_similarity label_smooth",
    "dygrad.nn.functional.loss": """
        cosine_embedding_loss dice_loss hinge_embedding_loss multi_label_soft_margin_loss npair_loss
        sigmoid_focal_loss soft_margin_loss triplet_margin_loss
    """,
    "dygrad.nn.layer.common": "CosineSimilarity ZeroPad1D ZeroPad3D",
    "dygrad.nn.layer.loss": "CosineEmbeddingLoss HingeEmbeddingLoss TripletMarginLoss",
}

ADVICE = "If Paddle has it, dygrad does not implement it."


class MissingMember:
    """Stands in a class for a member that Paddle's has. A `__getattr__` would slow every other lookup."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: type | None = None) -> NoReturn:
        raise AttributeError(f"Paddle has {self._name}, but dygrad does not implement it.")


def explain_missing_members(tensor_class: type) -> None:
    for name in TENSOR_MEMBERS.split():
        if name not in vars(tensor_class):
            setattr(tensor_class, name, MissingMember(f"Tensor.{name}"))
