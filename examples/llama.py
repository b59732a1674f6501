"""Fine-tune a Llama on a text file with AdamWMini, plot its loss, and generate text.

    pip install '.[llama]'
    python -m examples.llama --text book.txt --prompt "Once upon a time"

Without --text it only generates. --model is a name on the Hugging Face hub, or a folder that holds
config.json, tokenizer.json and model.safetensors (or its shards).
"""

import argparse
import codecs
import itertools
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from tokenizers import Tokenizer
from tqdm import tqdm

import dygrad as paddle
import dygrad.nn.functional as F
from examples.llama_model import Cache, Llama, load_llama

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# UTF-32 comes first, because its little-endian mark starts with that of UTF-16.
MARKED_ENCODINGS = {
    "utf-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE),
    "utf-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE),
    "utf-8": (codecs.BOM_UTF8,),
}


def find_model(name: str) -> Path:
    if Path(name).is_dir():
        return Path(name)
    if name.startswith((".", "~")) or Path(name).is_absolute() or Path(name).exists():
        raise ValueError(f"{name} is not a folder.")
    from huggingface_hub import snapshot_download

    files = ["config.json", "tokenizer.json", "model*.safetensors"]
    try:
        return Path(snapshot_download(name, allow_patterns=files))
    except Exception as error:  # its types depend on the version of the hub's HTTP client
        raise OSError(f"{name} is not a folder, and the Hugging Face hub did not give it: {error}") from None


def load_tokenizer(folder: Path) -> Any:
    path = folder / "tokenizer.json"
    try:
        tokenizer = Tokenizer.from_file(str(path))
        # Saved truncation would cut the text short, and saved padding would add to it.
        if hasattr(tokenizer, "compile"):  # tokenizers 1.0 and later
            tokenizer.truncation = tokenizer.padding = None
            return tokenizer.compile()
        tokenizer.no_truncation()
        tokenizer.no_padding()
        return tokenizer
    except Exception as error:  # before 1.0, tokenizers raises plain Exception
        raise ValueError(f"{path}: {error}") from None


def read_text(path: Path, encoding: str | None = None) -> str:
    """The file's text, with Unix line ends. A byte-order mark decides the encoding, if there is one."""
    data = path.read_bytes()
    marked = (name for name, marks in MARKED_ENCODINGS.items() if data.startswith(marks))
    encoding = next(marked, encoding or "utf-8")
    advice = "Name its encoding with --encoding, such as cp1252 or utf-16-le."
    try:
        text = data.decode(encoding).removeprefix("\ufeff")
    except LookupError:
        raise ValueError(f"{encoding} is not the name of a text encoding.") from None
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not {encoding} text, at byte {error.start}. {advice}") from None
    if "\0" in text:
        raise ValueError(f"{path} holds zero bytes, so it is not {encoding} text. {advice}")
    if not text.strip():
        raise ValueError(f"{path} holds no text.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def fine_tune(
    model: Llama, tokens: Sequence[int], steps: int, batch_size: int, length: int, rate: float
) -> list[float]:
    """Train on random windows of `length` tokens, and return the loss of each step."""
    if length > model.config.positions:
        raise ValueError(f"--length is {length}, but the model has {model.config.positions} positions.")
    if len(tokens) <= length:
        raise ValueError(
            f"The text is too short: --length {length} needs {length + 1} tokens, and it has {len(tokens)}."
        )
    text, window = paddle.to_tensor(list(tokens)), paddle.arange(length + 1)
    schedule = paddle.optimizer.lr.CosineAnnealingDecay(rate, steps, eta_min=rate / 10)
    optimizer = paddle.optimizer.AdamWMini(
        named_parameters=model.named_parameters(),
        learning_rate=schedule,
        beta2=0.95,
        grad_clip=paddle.nn.ClipGradByGlobalNorm(1.0),
        n_heads=model.config.heads,
        n_kv_heads=model.config.key_heads,
    )
    losses = []
    with tqdm(range(steps), desc="fine-tuning", unit="step") as progress:
        for step in progress:
            batch = text[paddle.randint(0, len(tokens) - length, [batch_size, 1]) + window]
            loss = F.cross_entropy(model(batch[:, :-1]), batch[:, 1:])
            losses.append(loss.item())
            if not math.isfinite(losses[-1]):
                raise ValueError(f"The loss is {losses[-1]} at step {step + 1}. Try a lower --rate.")
            loss.backward()
            optimizer.step()
            optimizer.clear_grad(set_to_zero=False)
            schedule.step()
            progress.set_postfix(loss=f"{losses[-1]:.3f}", refresh=False)
    return losses


def generate(model: Llama, prompt: Sequence[int], temperature: float = 0) -> Iterator[int]:
    """The tokens that follow `prompt`, up to a stop token or the model's last position."""
    cache: Cache = {}
    unseen = list(prompt)
    for _ in range(model.config.positions - len(prompt)):
        with paddle.no_grad():
            logits = model(paddle.to_tensor([unseen]), cache)[0, -1]
        if temperature:
            token = int(paddle.multinomial(F.softmax((logits - logits.max()) / temperature)))
        else:
            token = int(logits.argmax())
        if token in model.config.stop_tokens:
            return
        yield token
        unseen = [token]


def save_plot(path: Path, losses: list[float]) -> None:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    axes.plot(range(1, len(losses) + 1), losses, marker=".")
    axes.set(title="Llama, fine-tuned with AdamWMini", xlabel="step", ylabel="training loss per token")
    axes.locator_params(axis="x", integer=True)
    figure.savefig(path, dpi=120)


def run(options: argparse.Namespace) -> tuple[list[float], str]:
    """Returns the loss of each step, and the prompt with its continuation."""
    paddle.set_device(options.device)
    text = options.text and read_text(options.text, options.encoding)
    folder = find_model(options.model)
    tokenizer = load_tokenizer(folder)
    model = load_llama(folder)
    if options.weights:
        model.load_state_dict(paddle.load(options.weights))
    prompt = tokenizer.encode(options.prompt).ids
    if not 0 < len(prompt) <= model.config.positions - options.tokens:
        raise ValueError(
            f"--prompt has {len(prompt)} tokens. It needs at least one, and must fit with --tokens "
            f"{options.tokens} into the model's {model.config.positions} positions."
        )
    paddle.seed(options.seed)
    losses = []
    if text:
        tokens = tokenizer.encode(text).ids
        losses = fine_tune(model, tokens, options.steps, options.batch_size, options.length, options.rate)
    if options.save:
        paddle.save(model.state_dict(), options.save)
        print(f"weights saved to {options.save}")
    if losses:
        save_plot(options.plot, losses)
        print(f"loss: {losses[0]:.3f} at the first step, {losses[-1]:.3f} at the last")
        print(f"plot saved to {options.plot}")
    new = itertools.islice(generate(model, prompt, options.temperature), options.tokens)
    story = tokenizer.decode([*prompt, *tqdm(new, desc="generating", total=options.tokens, unit="token")])
    print(story)
    return losses, story


def main(arguments: list[str] | None = None) -> tuple[list[float], str]:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model", default=DEFAULT_MODEL, help="default: %(default)s")
    parser.add_argument("--text", type=Path, help="the file to fine-tune on")
    parser.add_argument("--encoding", help="for a file with no byte-order mark that is not UTF-8")
    parser.add_argument("--steps", type=int, default=30)
    parser.add_argument("--batch-size", type=int, default=2)
    parser.add_argument("--length", type=int, default=128, help="tokens in a training window")
    parser.add_argument("--rate", type=float, default=1e-4, help="the first learning rate")
    parser.add_argument("--plot", type=Path, default=Path("llama.png"), help="where to save the plot")
    parser.add_argument("--save", type=Path, help="write the weights here, as .pdparams or .safetensors")
    parser.add_argument("--weights", type=Path, help="start from weights that --save wrote")
    parser.add_argument("--prompt", default="Once upon a time")
    parser.add_argument("--tokens", type=int, default=50, help="the most to generate")
    parser.add_argument("--temperature", type=float, default=0, help="0 takes the likeliest token")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args(arguments)
    minimums = {"steps": 1, "batch_size": 1, "length": 1, "rate": 0, "tokens": 0, "temperature": 0}
    for name, least in minimums.items():
        if not least <= (value := getattr(options, name)) < math.inf:
            parser.error(f"--{name.replace('_', '-')} must be finite and at least {least}, not {value}")
    for name, suffixes in ("plot", (".png", ".pdf", ".svg")), ("save", (".pdparams", ".safetensors")):
        path = getattr(options, name)
        if path and (path.suffix not in suffixes or path.is_dir() or not path.parent.is_dir()):
            parser.error(
                f"--{name} must be a {' or '.join(suffixes)} file in a folder that exists, not {path}"
            )
    try:
        return run(options)
    except (OSError, ValueError, RuntimeError) as error:
        raise SystemExit(f"llama: {error}") from None


if __name__ == "__main__":
    main()
