"""Matrix products, forward and backward: square, skinny, batched, matrix-vector, odd and float64."""

from benchmarks.dialects import Dialect, Step
from benchmarks.sweep_transformer import Shape, leaf, shaped
from benchmarks.workloads import WORKLOADS, Workload


def product(d: Dialect, x: Shape, y: Shape, dtype: str = "float32") -> Step:
    return d.forward_backward(d.fw.matmul, leaf(d, x, dtype), leaf(d, y, dtype))


SHAPES = {
    "square_product": shaped(product, (768, 768), (768, 768)),
    "odd_product": shaped(product, (333, 517), (517, 129)),
    "resnet_classifier": shaped(product, (32, 2048), (2048, 1000)),
    "mobilenet_squeeze": shaped(product, (32, 960), (960, 240)),
    "llama_one_token": shaped(product, (1, 576), (576, 1536)),
    "llama_vocabulary": shaped(product, (8, 576), (576, 8192)),
    "lstm_gates": shaped(product, (20, 650), (650, 2600)),
    "matrix_vector": shaped(product, (2048, 1024), (1024,)),
    "tall_and_narrow": shaped(product, (20000, 16), (16, 8)),
    "vit_head_scores": shaped(product, (48, 197, 64), (48, 64, 197)),
    "many_tiny_products": shaped(product, (2048, 8, 8), (2048, 8, 8)),
    "shared_weight_float64": shaped(product, (16, 50, 128), (128, 128), "float64"),
}
WORKLOADS.update({name: Workload("sweep", build) for name, build in SHAPES.items()})
