import gzip
import struct


def idx_bytes(array, shape=None):
    shape = array.shape if shape is None else shape
    return struct.pack(f">4B{len(shape)}I", 0, 0, 8, len(shape), *shape) + array.astype("uint8").tobytes()


def write_mnist(folder, prefix, images, labels, compressed=True):
    """Returns the two paths."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = []
    for kind, array in [("images-idx3", images), ("labels-idx1", labels)]:
        paths.append(folder / f"{prefix}-{kind}-ubyte{'.gz' * compressed}")
        paths[-1].write_bytes(gzip.compress(idx_bytes(array)) if compressed else idx_bytes(array))
    return paths
