"""Features of sound."""

from tests.parity.table import case, each, normal, uniform

WAVES, AUDIO = normal(2, 700), {"within": lambda p: p.audio.functional}
WINDOWS = [
    *"bartlett blackman bohman cosine hamming hann nuttall taylor triang tukey".split(),  # noqa: SIM905
    ("exponential", None, 2.0),
    ("gaussian", 3.0),
    ("general_gaussian", 1.5, 3.0),
    ("kaiser", 6.0),
    ("taylor", 5, 40, False),
    ("tukey", 0.3),
]

for window in WINDOWS:
    for size, fftbins in (1, True), (8, True), (8, False), (11, True), (11, False):
        each("get_window", window, size, fftbins, tolerance=1e-6, **AUDIO)
for htk in False, True:
    each("hz_to_mel", uniform(9, low=10, high=3000), htk, **AUDIO)
    each("mel_to_hz", uniform(9, high=40), htk, **AUDIO)
    each("hz_to_mel mel_to_hz", 30.0, htk, **AUDIO)
    each("mel_frequencies", 9, 20.0, 4000.0, htk, **AUDIO)
for norm in "slaney", 1.0, None:
    each("compute_fbank_matrix", 8000, 64, 6, 50.0, None, False, norm, **AUDIO)
each("fft_frequencies", 8000, 16, **AUDIO)
each("fft_frequencies", 8000, 15, differs="`audio.functional.fft_frequencies`", **AUDIO)
each("power_to_db", uniform(3, 5) ** 4, 2.0, 1e-4, 20.0, **AUDIO)
each("create_dct", 4, 7, **AUDIO)
each("create_dct", 4, 7, None, **AUDIO)


def features(kind, **settings):
    def call(p, x):
        layer = getattr(p.audio.features, kind)(n_fft=128, **settings)
        return layer(x), dict(layer.state_dict())

    case(call, WAVES, label=kind, tolerance=1e-4)


features("Spectrogram", hop_length=50, win_length=100, window="hamming", center=False)
features("MelSpectrogram", sr=8000, hop_length=64, n_mels=10, htk=True, pad_mode="constant")
features("LogMelSpectrogram", sr=8000, n_mels=10, f_max=3000.0, top_db=15.0)
features("MFCC", sr=8000, n_mfcc=5, n_mels=10)
