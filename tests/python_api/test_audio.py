import io
import struct
import wave

import pytest

import dygrad
from dygrad import audio


def test_a_saved_file_holds_clipped_samples(tmp_path):
    path = tmp_path / "sound.wav"
    audio.save(path, dygrad.to_tensor([[0, 0.5, 1], [-0.25, -2, 0]], "float64"), 8000)
    with wave.open(str(path)) as file:
        assert struct.unpack("6h", file.readframes(3)) == (0, -8192, 16384, -32768, 32767, 0)
    assert audio.info(path) == (8000, 3, 2, 16, "PCM_S")
    samples, rate = audio.load(path, num_frames=2)
    assert (samples.tolist(), rate) == ([[0, 0.5], [-0.25, -1]], 8000)
    assert audio.load(path, 2, normalize=False, channels_first=False)[0].tolist() == [[32767, 0]]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: audio.load(io.BytesIO(b"RIFF")), "not a WAV file"),
        (lambda: audio.save(io.BytesIO(), dygrad.ones([3]), 8000), "matrix"),
        (lambda: audio.save(io.BytesIO(), dygrad.ones([1, 3]), 2**31), "sample_rate"),
        (lambda: audio.functional.get_window("kaiser", 8), "parameters"),
        (lambda: audio.functional.get_window("square", 8), "one of"),
        (lambda: audio.functional.compute_fbank_matrix(8000, 64, f_min=5000), "f_min"),
        (lambda: audio.features.MFCC(n_mfcc=65), "n_mfcc"),
    ],
)
def test_bad_arguments_are_refused(call, words):
    with pytest.raises(ValueError, match=words):
        call()
