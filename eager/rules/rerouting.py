from dygrad.eager.rule import joint_rule
from dygrad.kernels.core.errors import UnimplementedError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops.rerouting import reroute


def _rerouted(g: Tensor, refusal: str) -> list[Tensor | None]:
    if refusal:
        raise UnimplementedError(
            f"TranslatedLayer: backward needs {refusal}, which a saved program cannot hold. To train the "
            "model, build it from its code and give it this layer's state_dict()."
        )
    return [None, g]


joint_rule(reroute, _rerouted, complex=True)
