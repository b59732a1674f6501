"""Fine-tune a Llama on a text file with AdamWMini, and generate text.

    pip install '.[llama]'
    python -m examples.llama --text book.txt --prompt "Once upon a time"

Without --text it only generates. --model is a name on the Hugging Face hub, or a folder that holds
config.json, tokenizer.json and model.safetensors.
"""

import argparse
import codecs
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from tokenizers import Tokenizer
from tqdm import tqdm

import dygrad as paddle
import dygrad.nn.functional as F
from examples.llama_model import Cache, Llama, load_llama

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def find_model(name: str) -> Path:
    if Path(name).is_dir():
        return Path(name)
    from huggingface_hub import snapshot_download

    return Path(
        snapshot_download(name, allow_patterns=["config.json", "tokenizer.json", "model*.safetensors"])
    )


def load_tokenizer(folder: Path) -> Any:
    tokenizer = Tokenizer.from_str((folder / "tokenizer.json").read_text("utf-8"))
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer  # needed from tokenizers 1.0


def read_text(path: Path, encoding: str | None = None) -> str:
    """The text, with Unix line ends: UTF-8, unless a byte-order mark or `encoding` says otherwise."""
    if encoding is None:
        with path.open("rb") as file:
            start = file.read(4)
        if start in (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE):
            encoding = "utf-32"
        else:
            encoding = "utf-16" if start[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) else "utf-8"
    advice = "Name its encoding with --encoding, such as cp1252 or utf-16-le."
    try:
        text = path.read_text(encoding)
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not {encoding} text, at byte {error.start}. {advice}") from None
    if "\0" in text:
        raise ValueError(f"{path} holds zero bytes, so it is not {encoding} text. {advice}")
    if not text.strip("\ufeff \t\n"):
        raise ValueError(f"{path} holds no text.")
    return text.removeprefix("\ufeff")


def fine_tune(
    model: Llama, tokens: Sequence[int], steps: int, batch_size: int, length: int, rate: float
) -> list[float]:
    """Train on windows of `length` tokens, and return the loss of each step."""
    length = min(length, len(tokens) - 1, model.config.positions)
    if length < 1:
        raise ValueError("The text must have at least two tokens.")
    windows = np.lib.stride_tricks.sliding_window_view(np.array(tokens), length + 1)
    sampler = paddle.io.RandomSampler(windows, replacement=True, num_samples=steps * batch_size)
    loader = paddle.io.DataLoader(
        windows, batch_sampler=paddle.io.BatchSampler(sampler=sampler, batch_size=batch_size)
    )
    schedule = paddle.optimizer.lr.CosineAnnealingDecay(rate, steps, eta_min=rate / 10)
    optimizer = paddle.optimizer.AdamWMini(
        named_parameters=model.named_parameters(),
        learning_rate=schedule,
        beta2=0.95,
        grad_clip=paddle.nn.ClipGradByGlobalNorm(1.0),
        dim=model.config.width,
        n_heads=model.config.heads,
        n_kv_heads=model.config.key_heads,
    )
    losses = []
    for batch in (progress := tqdm(loader, desc="fine-tuning")):
        loss = F.cross_entropy(model(batch[:, :-1]), batch[:, 1:])
        loss.backward()
        optimizer.step()
        optimizer.clear_grad(False)
        schedule.step()
        losses.append(loss.item())
        progress.set_postfix(loss=f"{losses[-1]:.3f}")
    return losses


def generate(model: Llama, prompt: Sequence[int], temperature: float = 0) -> Iterator[int]:
    """The tokens that follow `prompt`. With a cache, each costs one position's work."""
    cache: Cache = {}
    unseen = list(prompt)
    for _ in range(model.config.positions - len(prompt)):
        with paddle.no_grad():
            logits = model(paddle.to_tensor([unseen]), cache)[0, -1]
        token = int(paddle.multinomial(F.softmax(logits / temperature)) if temperature else logits.argmax())
        if token in model.config.stop_tokens:
            return
        yield token
        unseen = [token]


def plot(losses: list[float], path: Path) -> None:
    figure = Figure(figsize=(6, 4), layout="constrained")
    axes = figure.subplots()
    axes.plot(range(1, len(losses) + 1), losses, marker=".")
    axes.set(xlabel="step", ylabel="cross-entropy per token", title="Fine-tuning with AdamWMini")
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)


def run(options: argparse.Namespace) -> tuple[list[float], str]:
    text = options.text and read_text(options.text, options.encoding)
    folder = find_model(options.model)
    tokenizer = load_tokenizer(folder)
    prompt = tokenizer.encode(options.prompt).ids
    if not prompt:
        raise ValueError("--prompt must not be empty.")
    model = load_llama(folder)
    if options.weights:
        model.load_state_dict(paddle.load(options.weights))
    paddle.seed(options.seed)
    losses = []
    if text:
        tokens = tokenizer.encode(text).ids
        losses = fine_tune(model, tokens, options.steps, options.batch_size, options.length, options.rate)
    if options.save:
        paddle.save(model.state_dict(), options.save)
    if losses:
        plot(losses, options.plot)
        print(f"Loss {losses[0]:.3f} -> {losses[-1]:.3f}. The curve is in {options.plot}.")
    new = itertools.islice(generate(model, prompt, options.temperature), options.tokens)
    story = tokenizer.decode([*prompt, *tqdm(new, desc="generating", total=options.tokens, leave=False)])
    print(story)
    return losses, story


def main(arguments: Sequence[str] | None = None) -> tuple[list[float], str]:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--text", type=Path, help="the file to fine-tune on")
    parser.add_argument("--encoding", help="the file's encoding, if it is not UTF-8")
    parser.add_argument("--steps", type=int, default=30)
    parser.add_argument("--batch-size", type=int, default=2)
    parser.add_argument("--length", type=int, default=128, help="tokens in a training window")
    parser.add_argument("--rate", type=float, default=1e-4, help="the first learning rate")
    parser.add_argument("--plot", type=Path, default=Path("llama_loss.png"))
    parser.add_argument("--save", type=Path, help="write the weights here, as .pdparams or .safetensors")
    parser.add_argument("--weights", type=Path, help="start from weights that --save wrote")
    parser.add_argument("--prompt", default="Once upon a time")
    parser.add_argument("--tokens", type=int, default=50, help="how many to generate")
    parser.add_argument("--temperature", type=float, default=0, help="0 takes the likeliest token")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args(arguments)
    for name, least in {"steps": 1, "batch_size": 1, "length": 1, "tokens": 0, "temperature": 0}.items():
        if getattr(options, name) < least:
            parser.error(f"--{name.replace('_', '-')} must be at least {least}")
    try:
        return run(options)
    except (OSError, ValueError, LookupError) as error:
        raise SystemExit(f"llama: {error}") from None


if __name__ == "__main__":
    main()
