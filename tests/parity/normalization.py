from tests.parity.table import case, fixed, functional, layer, normal, uniform

IMAGES = normal(3, 4, 2, 5)
CHANNELS = (normal(4), normal(4))
RUNNING = (fixed(normal(4)), fixed(uniform(4, low=1, high=2)))

for training in (True, False):
    layer(lambda p: p.nn.BatchNorm(4, act="relu", momentum=0.7), IMAGES, training=training)
    layer(lambda p: p.nn.BatchNorm2D(4, 0.5, 0.01), IMAGES, training=training)
for learning in (
    lambda p: p.nn.BatchNorm(4, trainable_statistics=True),
    lambda p: p.nn.BatchNorm1D(4, use_global_stats=False),
):
    layer(learning, normal(6, 4))
    layer(learning, normal(6, 4), training=False, gradient=False)
    layer(learning, normal(6, 4), training=False, differs="Gradients of norms")
case(lambda p, x: p.nn.BatchNorm(4, is_test=True)(x), IMAGES)
layer(lambda p: p.nn.BatchNorm(5, act="sigmoid", data_layout="NHWC"), IMAGES)
layer(lambda p: p.nn.BatchNorm(4, use_global_stats=True, moving_mean_name="mean"), IMAGES)
layer(lambda p: p.nn.BatchNorm(4, is_test=True), IMAGES)
layer(lambda p: p.nn.BatchNorm1D(4, data_format="NLC"), normal(3, 2, 4))
layer(lambda p: p.nn.BatchNorm2D(4, use_global_stats=True, name="stem"), IMAGES)
layer(lambda p: p.nn.BatchNorm2D(4, weight_attr=False, bias_attr=False), IMAGES)
layer(lambda p: p.nn.BatchNorm3D(4), normal(2, 4, 2, 3, 2))
layer(lambda p: p.nn.BatchNorm3D(4, data_format="NDHWC"), normal(2, 2, 3, 2, 4))
layer(lambda p: p.nn.BatchNorm1D(4), normal(1, 4))
case(lambda p, *a: [functional(p).batch_norm(*a, True, 0.6), a[1], a[2]], IMAGES, *RUNNING, *CHANNELS)
case(lambda p, *a: functional(p).batch_norm(*a, epsilon=0.1), IMAGES, *RUNNING, *CHANNELS)


def synchronized(p, x):
    """Paddle's SyncBatchNorm runs only on a GPU, so the layer that it came from computes there."""
    plain = p.nn.BatchNorm2D(4, 0.5)
    model = p.DataParallel(p.nn.SyncBatchNorm.convert_sync_batchnorm(p.nn.Sequential(plain)))
    out = model(x) if p.__name__ == "dygrad" else plain(x)
    fixed_affine = p.nn.SyncBatchNorm(4, weight_attr=False, bias_attr=False)
    return (
        out,
        dict(model.state_dict()),
        [(name, tensor.stop_gradient) for name, tensor in model.named_parameters()],
        repr(model),
        dict(fixed_affine.state_dict()),
    )


case(synchronized, IMAGES)

layer(lambda p: p.nn.LayerNorm(5), IMAGES)
layer(lambda p: p.nn.LayerNorm([2, 5], 1e-3, bias_attr=False), IMAGES)
layer(lambda p: p.nn.LayerNorm(5, eps=1e-3, elementwise_affine=False), IMAGES)
case(lambda p, x, w, b: functional(p).layer_norm(x, [2, 5], w, b, 1e-3), IMAGES, normal(10), normal(10))
# Paddle has rms_norm only on the GPU, so this compares with its formula there.
case(
    lambda p, x, w: (
        functional(p).rms_norm(x, [5], w, 0.1)[0]
        if p.__name__ == "dygrad"
        else x * p.rsqrt((x * x).mean(-1, keepdim=True) + 0.1) * w
    ),
    IMAGES,
    normal(5),
)

layer(lambda p: p.nn.GroupNorm(2, 4), IMAGES)
layer(lambda p: p.nn.GroupNorm(2, 4, 0.1, data_format="NHWC"), normal(3, 2, 5, 4))
layer(lambda p: p.nn.GroupNorm(4, 4, affine=False), normal(3, 4, 5), gradient=False)
layer(lambda p: p.nn.GroupNorm(4, 4, affine=False), normal(3, 4, 5), differs="Gradients of norms")
case(lambda p, x, w, b: functional(p).group_norm(x, 2, 0.1, w, b), IMAGES, *CHANNELS)
case(lambda p, x, w, b: functional(p).group_norm(x, 2, w, b, 0.1), IMAGES, *CHANNELS)
case(lambda p, x, w, b: functional(p).group_norm(x, 2, w, b, eps=0.1), IMAGES, *CHANNELS)
case(lambda p, x, w, b: functional(p).group_norm(x, 2, w, bias=b), IMAGES, *CHANNELS)

layer(lambda p: p.nn.InstanceNorm1D(4), normal(3, 4, 5))
layer(lambda p: p.nn.InstanceNorm2D(4, 0.1), IMAGES)
layer(lambda p: p.nn.InstanceNorm3D(4, weight_attr=False, bias_attr=False), normal(2, 4, 2, 3, 2))
case(lambda p, x, w, b: functional(p).instance_norm(x, weight=w, bias=b, eps=0.1), IMAGES, *CHANNELS)
case(
    lambda p, *a: functional(p).instance_norm(*a, use_input_stats=False),
    IMAGES,
    *RUNNING,
    differs="Instance norm",
)
case(lambda p, x: functional(p).instance_norm(x, data_format="NHWC"), IMAGES, differs="Instance norm")

layer(lambda p: p.nn.LocalResponseNorm(3, 0.5), IMAGES)
case(lambda p, x: functional(p).local_response_norm(x, 4, 0.5, 0.6, 2.0, "NHWC"), IMAGES)
case(lambda p, x: functional(p).normalize(x), IMAGES)
case(lambda p, x: functional(p).normalize(x, p=3, axis=-1), IMAGES)
case(lambda p, x: functional(p).normalize(x, epsilon=1.5), IMAGES, gradient=False)
case(lambda p, x: functional(p).normalize(x, 3, epsilon=1.5), IMAGES, differs="Gradients of norms")
layer(lambda p: p.nn.CosineSimilarity(-1), normal(2, 1, 4), normal(2, 3, 4))
case(lambda p, x, y: functional(p).cosine_similarity(x, y, eps=3.0), normal(5, 4), normal(5, 4))

layer(lambda p: p.nn.SpectralNorm([3, 4, 2], 1, 2), normal(3, 4, 2), gradient=False)
layer(lambda p: p.nn.SpectralNorm([3, 4, 2], 1, 2), normal(3, 4, 2), differs="Gradients of norms")
for dim in (0, 1, -1, None):
    layer(lambda p, dim=dim: p.nn.utils.weight_norm(p.nn.Linear(3, 4), dim=dim), normal(2, 3))
layer(lambda p: p.nn.utils.weight_norm(p.nn.Conv2D(4, 3, 2)), IMAGES)
layer(lambda p: p.nn.utils.remove_weight_norm(p.nn.utils.weight_norm(p.nn.Linear(3, 4))), normal(2, 3))
for training in (True, False):
    layer(lambda p: p.nn.utils.spectral_norm(p.nn.Linear(3, 4), "weight", 2), normal(2, 3), training=training)
layer(lambda p: p.nn.utils.spectral_norm(p.nn.Conv2D(4, 3, 2)), IMAGES)

case(
    lambda p, x, w, b, r: p.incubate.nn.functional.fused_layer_norm(x, w, b, 1e-5, 1.0, 2, b, r),
    *(normal(2, 3, 16), normal(16), normal(16), normal(2, 3, 16)),
    gradient=False,
)
case(
    lambda p, x, w, b, r: p.incubate.nn.functional.fused_rms_norm(x, w, b, 1e-5, 2, b, r),
    *(normal(2, 3, 16), normal(16), normal(16), normal(2, 3, 16)),
    gradient=False,
)
