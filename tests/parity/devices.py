"""The device functions, on a machine whose only device is the CPU."""

from tests.parity.table import case, normal


def names(p, x):
    made = [p.device("cpu"), p.device("cuda", 1), p.device("cuda:2"), x.device, p.get_default_device()]
    return [(str(name), name.type, str(name.index)) for name in made]


def builds(p):
    accelerators = p.is_compiled_with_cuda(), p.is_compiled_with_rocm(), p.is_compiled_with_xpu()
    others = p.is_compiled_with_cinn(), p.is_compiled_with_custom_device("npu"), str(p.get_cudnn_version())
    return accelerators, others, p.device.cuda.device_count(), p.cuda.is_available(), p.cuda.current_device()


def states(p):
    p.set_cuda_rng_state(p.get_cuda_rng_state())
    p.set_default_device("cpu")
    return len(p.get_cuda_rng_state()), p.get_device()


case(names, normal(2))
case(builds)
case(states)
case(lambda p, x: (p.get_device(x), x.get_device(), x.is_cuda, x.to("cpu") * 2), normal(2))
case(lambda p: p.device.synchronize(), differs="Waiting and memory figures")
case(lambda p: p.CUDAPlace(0).gpu_device_id(), differs="A place with no device")
case(lambda p: p.CustomPlace("npu", 1).get_device_id(), differs="A place with no device")
