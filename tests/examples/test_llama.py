import itertools
import json

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import dygrad

pytest.importorskip("matplotlib")
pytest.importorskip("tokenizers")
pytest.importorskip("tqdm")

from examples import llama

pytestmark = pytest.mark.training

WORDS = ["one", "two", "three", "four", "five", "six"]
CONFIG = {
    "model_type": "llama",
    "vocab_size": 6,
    "hidden_size": 16,
    "intermediate_size": 24,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 200,
    "rms_norm_eps": 0.01,
    "rope_theta": 50,
    "rope_scaling": None,
}
LAYER_SHAPES = {
    "input_layernorm": (16,),
    "self_attn.q_proj": (16, 16),
    "self_attn.k_proj": (8, 16),
    "self_attn.v_proj": (8, 16),
    "self_attn.o_proj": (16, 16),
    "post_attention_layernorm": (16,),
    "mlp.gate_proj": (24, 16),
    "mlp.up_proj": (24, 16),
    "mlp.down_proj": (16, 24),
}
TOKENIZER = {
    "version": "1.0",
    "truncation": {"direction": "Right", "max_length": 3, "strategy": "LongestFirst", "stride": 0},
    "added_tokens": [],
    "pre_tokenizer": {"type": "Whitespace"},
    "model": {"type": "WordLevel", "vocab": {word: n for n, word in enumerate(WORDS)}, "unk_token": "one"},
}
TOKENS = [0, 3, 1, 5, 2, 2, 4]


def write_model(folder, **settings):
    """A tiny random checkpoint, laid out as on the Hugging Face hub."""
    shapes = {"model.embed_tokens": (6, 16), "model.norm": (16,)}
    shapes |= {f"model.layers.{n}.{name}": shape for n in (0, 1) for name, shape in LAYER_SHAPES.items()}
    if not settings.get("tie_word_embeddings"):
        shapes["lm_head"] = (6, 16)
    rng = np.random.default_rng(0)
    weights = {f"{k}.weight": np.float32(rng.normal(len(s) == 1, 0.3, s)) for k, s in shapes.items()}
    save_file(weights, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(CONFIG | settings))
    (folder / "tokenizer.json").write_text(json.dumps(TOKENIZER))
    return folder


def reference_logits(weights, tokens):
    """The same model in NumPy, with the rotation as a product of complex numbers."""
    count = len(tokens)
    turn = np.exp(1j * np.arange(count)[:, None, None] / 50 ** np.array([0, 0.5]))

    def norm(x, weight):
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + 0.01) * weight

    x = np.float64(weights["model.embed_tokens.weight"][tokens])
    for n in (0, 1):
        first, wq, wk, wv, wo, second, gate, up, down = (
            weights[f"model.layers.{n}.{name}.weight"].T for name in LAYER_SHAPES
        )
        q, k, v = ((norm(x, first) @ w).reshape(count, -1, 4) for w in (wq, wk, wv))
        q, k = ((t[..., :2] + 1j * t[..., 2:]) * turn for t in (q, k))
        scores = np.tril(np.exp(np.einsum("qhd,khd->hqk", q, k.repeat(2, 1).conj()).real / 2))
        mixed = np.einsum("hqk,khd->qhd", scores / scores.sum(-1, keepdims=True), v.repeat(2, 1))
        x = x + mixed.reshape(count, 16) @ wo
        h = norm(x, second)
        x = x + (h @ gate / (1 + np.exp(-h @ gate)) * (h @ up)) @ down
    head = weights.get("lm_head.weight", weights["model.embed_tokens.weight"])
    return norm(x, weights["model.norm.weight"]) @ head.T


@pytest.mark.parametrize(
    "settings",
    [{}, {"tie_word_embeddings": True}, {"rope_theta": None, "rope_parameters": {"rope_theta": 50}}],
)
def test_logits_with_and_without_the_cache(tmp_path, settings):
    model = llama.load_llama(write_model(tmp_path, **settings))
    expected = reference_logits(load_file(tmp_path / "model.safetensors"), TOKENS)
    tokens, cache = dygrad.to_tensor([TOKENS]), {}
    pieces = [model(piece, cache) for piece in tokens.split([2, 1, 4], axis=1)]
    for logits in model(tokens), dygrad.concat(pieces, 1):
        np.testing.assert_allclose(logits.numpy()[0], expected, atol=2e-5)


def test_cached_generation_equals_uncached(tmp_path):
    model, tokens = llama.load_llama(write_model(tmp_path, max_position_embeddings=24)), list(TOKENS)
    while len(tokens) < 24:
        tokens.append(int(model(dygrad.to_tensor([tokens]))[0, -1].argmax()))
    new = tokens[len(TOKENS) :]
    assert list(llama.generate(model, TOKENS)) == new and len(set(new)) > 2
    assert list(llama.generate(model, TOKENS, temperature=1e-30)) == new
    assert list(llama.generate(model, TOKENS, temperature=100)) != new
    stop = next(token for token in new if token != new[0])
    model = llama.load_llama(write_model(tmp_path, eos_token_id=stop))
    assert list(itertools.islice(llama.generate(model, TOKENS), 20)) == new[: new.index(stop)]


def test_shards_in_bfloat16(tmp_path):
    whole = write_model(tmp_path) / "model.safetensors"
    weights = [(key, value.astype("bfloat16")) for key, value in dygrad.load(whole).items()]
    whole.unlink()
    for n in (1, 2):
        dygrad.save(dict(weights[n - 1 :: 2]), tmp_path / f"model-0000{n}-of-00002.safetensors")
    expected = reference_logits({key: value.astype("float32").numpy() for key, value in weights}, TOKENS)
    logits = llama.load_llama(tmp_path)(dygrad.to_tensor([TOKENS]))
    np.testing.assert_allclose(logits.numpy()[0], expected, atol=2e-5)
    (tmp_path / "model-00002-of-00002.safetensors").unlink()
    with pytest.raises(ValueError, match="Missing"):
        llama.load_llama(tmp_path)


@pytest.mark.parametrize("tied", [True, False])
def test_it_learns_a_text_and_continues_it(tmp_path, monkeypatch, tied):
    monkeypatch.chdir(write_model(tmp_path, tie_word_embeddings=tied))
    (tmp_path / "text.txt").write_text(" ".join(WORDS * 9))
    common = ["--model=.", "--prompt=two", "--tokens=5"]
    training = ["--text=text.txt", "--save=tuned.pdparams", "--steps=60", "--length=8", "--rate=0.02"]
    losses, story = llama.main([*common, *training])
    assert losses[-1] < 0.1 < losses[0] and story == "two three four five six one"
    assert (tmp_path / "llama.png").read_bytes().startswith(b"\x89PNG")
    assert llama.main([*common, "--weights=tuned.pdparams"]) == ([], story) != llama.main(common)


def test_text_in_any_marked_or_named_encoding(tmp_path):
    path, text = tmp_path / "text.txt", "café\r\nau\rlait\n"
    for encoding in ("utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"):
        path.write_bytes(f"\ufeff{text}".encode(encoding))
        assert llama.read_text(path) == llama.read_text(path, "cp1252") == "café\nau\nlait\n"
    for encoding in (None, "cp1252", "utf-16-le"):
        path.write_bytes(text.encode(encoding or "utf-8"))
        assert llama.read_text(path, encoding) == "café\nau\nlait\n"


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("text.txt", b"", "holds no text"),
        ("text.txt", " \r\n".encode("utf-8-sig"), "holds no text"),
        ("text.txt", "café au lait".encode("cp1252"), "not utf-8 text, at byte 3.*--encoding"),
        ("text.txt", "one two".encode("utf-16-le"), "zero bytes.*--encoding"),
        ("text.txt", b"one two three four", "needs 5 tokens, and it has 4"),
        *((name, None, name) for name in ("text.txt", "config.json", "tokenizer.json", "model.safetensors")),
        *((name, b"[1", name) for name in ("config.json", "tokenizer.json", "model.safetensors")),
    ],
)
def test_unusable_files(tmp_path, monkeypatch, file, content, message):
    monkeypatch.chdir(write_model(tmp_path))
    (tmp_path / "text.txt").write_text(" ".join(WORDS))
    (tmp_path / file).unlink()
    if content is not None:
        (tmp_path / file).write_bytes(content)
    with pytest.raises(SystemExit, match=message):
        llama.main(["--model=.", "--text=text.txt", "--length=4"])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model_type": "qwen2"}, "model_type is 'qwen2'"),
        ({"rope_scaling": {"rope_type": "llama3"}}, "rope_type is 'llama3'"),
        ({"rope_scaling": {"type": "linear"}}, "rope_type is 'linear'"),
        ({"rope_parameters": {"partial_rotary_factor": 0.5}}, "partial_rotary_factor"),
        ({"attention_dropout": 0.1}, "attention_dropout"),
        ({"sliding_window": 4}, "sliding_window"),
        ({"quantization_config": {"bits": 4}}, "quantization_config"),
        ({"hidden_size": None}, "hidden_size must be a positive int"),
        ({"num_key_value_heads": 3}, "must divide"),
        ({"num_hidden_layers": 1}, "do not fit"),
        ({"intermediate_size": 8}, "do not fit"),
        ({"tie_word_embeddings": True}, "lm_head and embed_tokens differ"),
    ],
)
def test_unusable_configs(tmp_path, settings, message):
    (write_model(tmp_path) / "config.json").write_text(json.dumps(CONFIG | settings))
    with pytest.raises(ValueError, match=message):
        llama.load_llama(tmp_path)


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--steps=0", "--steps must"),
        ("--temperature=nan", "--temperature must"),
        ("--plot=absent/plot.png", "--plot must"),
        ("--save=text.txt", "--save must"),
        ("--device=abacus", "abacus"),
        ("--encoding=runes", "runes is not"),
        ("--model=./absent", "absent is not a folder"),
        ("--prompt=", "--prompt has 0 tokens"),
        ("--tokens=200", "200 positions"),
        ("--length=201", "200 positions"),
        ("--rate=1e30", "lower --rate"),
    ],
)
def test_bad_options(tmp_path, monkeypatch, capsys, option, message):
    monkeypatch.chdir(write_model(tmp_path))
    (tmp_path / "text.txt").write_text(" ".join(WORDS))
    with pytest.raises(SystemExit) as stopped:
        llama.main(["--model=.", "--text=text.txt", "--length=4", option])
    assert message in f"{stopped.value} {capsys.readouterr().err}"
