import io
import pickle
import tarfile


def write_cifar(path, members):
    """An archive of these pickles, or of the objects to pickle."""
    with tarfile.open(path, "w:gz") as archive:
        for name, content in members.items():
            data = content if isinstance(content, bytes) else pickle.dumps(content, 2)
            member = tarfile.TarInfo(f"cifar/{name}")
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return str(path)
