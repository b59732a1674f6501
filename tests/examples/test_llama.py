import json

import numpy as np
import pytest

import dygrad

pytest.importorskip("matplotlib")
pytest.importorskip("tqdm")
tokenizers = pytest.importorskip("tokenizers")

from examples import llama, llama_model  # noqa: E402

WORDS = ["one", "two", "three", "four", "five", "six"]


@pytest.fixture(params=[True, False], ids=["tied", "untied"])
def folder(request, tmp_path):
    """A tiny random checkpoint, laid out as on the Hugging Face hub."""
    config = {
        "vocab_size": 6,
        "hidden_size": 16,
        "intermediate_size": 24,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "tie_word_embeddings": request.param,
    }
    (tmp_path / "config.json").write_text(json.dumps(config))
    dygrad.seed(0)
    state = llama_model.Llama(llama_model.Config.read(tmp_path / "config.json")).state_dict()
    state = {
        key if "lm_head" in key else f"model.{key}": (value if "embed" in key else value.t()).astype(
            "bfloat16"
        )
        for key, value in state.items()
    }
    dygrad.save(state, tmp_path / "model.safetensors")
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({w: n for n, w in enumerate(WORDS)}, "one"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    return tmp_path


def test_the_cache_changes_no_logit(folder):
    model, tokens, cache = llama.load_llama(folder), dygrad.to_tensor([[0, 3, 1, 5, 2, 2]]), {}
    pieces = [model(tokens[:, start:end], cache) for start, end in ((0, 2), (2, 3), (3, 6))]
    np.testing.assert_allclose(dygrad.concat(pieces, 1).numpy(), model(tokens).numpy(), atol=1e-5)


@pytest.mark.training
def test_it_learns_a_text_and_continues_it(folder):
    (folder / "text.txt").write_text(" ".join(WORDS * 9))
    common = ["--model", str(folder), "--prompt", "two", "--tokens", "5"]
    files = [f"--text={folder}/text.txt", f"--plot={folder}/loss.png", f"--save={folder}/tuned.pdparams"]
    losses, story = llama.main([*common, *files, "--steps=60", "--length=8", "--rate=0.02"])
    assert losses[-1] < 0.1 < losses[0] and story == "two three four five six one"
    assert (folder / "loss.png").read_bytes().startswith(b"\x89PNG")
    assert llama.main([*common, f"--weights={folder}/tuned.pdparams"]) == ([], story)


def test_text_in_any_marked_or_named_encoding(tmp_path):
    path = tmp_path / "text.txt"
    for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-32"):
        path.write_bytes("café\r\nau lait".encode(encoding))
        assert llama.read_text(path) == "café\nau lait"
    for encoding in ("cp1252", "utf-16-le"):
        path.write_bytes("café".encode(encoding))
        assert llama.read_text(path, encoding) == "café"
        with pytest.raises(SystemExit, match="--encoding"):
            llama.main(["--text", str(path), "--model", str(tmp_path)])
