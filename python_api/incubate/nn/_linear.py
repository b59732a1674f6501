"""A linear layer whose weight may be stored transposed."""

from dygrad._binding.numbers import integer
from dygrad.incubate.nn.functional import fused_linear
from dygrad.kernels.core.dtype import default_dtype
from dygrad.kernels.core.tensor import Tensor
from dygrad.nn.layer.layers import Layer
from dygrad.nn.param_attr import ParamAttrLike, require_weight
from dygrad.nn.parameter import Parameter


class FusedLinear(Layer):
    """As Linear, which adds its bias inside the product too. `transpose_weight` stores it as [out, in]."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        weight_attr: ParamAttrLike = None,
        bias_attr: ParamAttrLike = None,
        transpose_weight: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(dtype=default_dtype().name)
        n_in = integer(in_features, "FusedLinear", "in_features", 0)
        n_out = integer(out_features, "FusedLinear", "out_features", 0)
        require_weight(weight_attr, type(self).__name__)
        shape = [n_out, n_in] if transpose_weight else [n_in, n_out]
        self.weight: Parameter = self.create_parameter(shape, weight_attr, self._dtype)
        self.bias: Parameter | None = self.create_parameter([n_out], bias_attr, self._dtype, is_bias=True)
        self.transpose_weight, self.name = transpose_weight, name

    def forward(self, input: Tensor) -> Tensor:
        return fused_linear(input, self.weight, self.bias, self.transpose_weight)
