"""DeepFEFM, the field-embedded factorization machine, for click prediction.

The logit adds a first-order term, a term e_i' M_ij e_j for each pair of fields with a symmetric matrix M_ij,
and a deep network on the embeddings and the pair terms. One sparse table serves all three, so it gets
gradients along several paths.

    python examples/deepfefm.py [--data train.txt] [--rows 1000000] [--device cpu]

A Criteo file has a row on each line: a label of 0 or 1, 13 integers and 26 categories, separated by tabs. Any
field but the label may be empty. The file may be gzipped. Without --data, the rows are synthetic.
"""

import argparse
import array
import codecs
import gzip
import itertools
import math
import re
import sys
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

import dygrad as paddle
import dygrad.nn.functional as F
from dygrad import nn

INTEGER_FIELDS, CATEGORY_FIELDS = 13, 26
FIELDS = INTEGER_FIELDS + CATEGORY_FIELDS
# pandas writes 5 as 5.0 in a column that has gaps. 1.000 could be a thousand, so it is refused.
WHOLE_NUMBER = re.compile(r"([+-]?[0-9]{1,30})(\.00?)?")


class DataError(Exception):
    """The input is not a usable Criteo file."""


@dataclass
class Rows:
    labels: NDArray[np.float32]  # [rows]
    codes: NDArray[np.int64]  # [rows, FIELDS]: within a field, equal values have equal codes


def whole_number(text: str, what: str) -> int:
    match = WHOLE_NUMBER.fullmatch(text)
    if match is None:
        raise DataError(f"{what} must be a whole number, but is {text[:40]!r}")
    return int(match[1])


@lru_cache(maxsize=1 << 16)
def count_bucket(text: str, column: int) -> str:
    """Counts have long tails, so those above 2 become categories on a logarithmic scale."""
    if not text:
        return ""
    count = whole_number(text, f"column {column}")
    return str(count) if count <= 2 else f"log {int(math.log(count) ** 2)}"


def parse_line(line: str) -> tuple[int, list[str]]:
    fields = [field.strip().strip('"') for field in line.split("\t")]
    if len(fields) != 1 + FIELDS:
        raise DataError(
            f"expected {1 + FIELDS} tab-separated fields (a label, {INTEGER_FIELDS} integers and "
            f"{CATEGORY_FIELDS} categories), but found {len(fields)}"
        )
    label = whole_number(fields[0], "the label")
    if label not in (0, 1):
        raise DataError(f"the label must be 0 or 1, but is {label}")
    counts = [count_bucket(text, column) for column, text in enumerate(fields[1 : 1 + INTEGER_FIELDS], 2)]
    return label, counts + fields[1 + INTEGER_FIELDS :]


def parse_lines(lines: Iterable[str]) -> Iterator[tuple[int, list[str]]]:
    for number, line in enumerate(lines, 1):
        is_header = number == 1 and line.lower().startswith("label\t")
        if line.strip() and not is_header:
            try:
                yield parse_line(line)
            except DataError as error:
                raise DataError(f"line {number}: {error}") from None


def read_criteo(path: Path, limit: int | None = None) -> Rows:
    vocabularies: list[dict[str, int]] = [{} for _ in range(FIELDS)]
    labels, codes = array.array("f"), array.array("q")
    opener = gzip.open if path.suffix == ".gz" else open
    try:
        with opener(path, "rb") as binary:
            is_utf16 = binary.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
        # Categories are only compared, so bytes of any other encoding can pass through.
        with opener(
            path, "rt", encoding="utf-16" if is_utf16 else "utf-8-sig", errors="surrogateescape"
        ) as file:
            rows = itertools.islice(parse_lines(file), limit)
            for label, values in tqdm(rows, desc="reading", unit="row", leave=False):
                labels.append(label)
                codes.extend([known.setdefault(v, len(known)) for known, v in zip(vocabularies, values)])
    except (DataError, OSError, EOFError, UnicodeError, zlib.error) as error:
        raise DataError(f"{path}: {getattr(error, 'strerror', None) or error}") from None
    return Rows(np.array(labels, np.float32), np.array(codes, np.int64).reshape(-1, FIELDS))


def synthetic_rows(count: int, seed: int) -> Rows:
    """Clicks that depend on single fields, and more strongly on a few pairs of fields."""
    rng = np.random.default_rng(seed)
    sizes = rng.integers(4, 24, FIELDS)
    codes = (rng.random((count, FIELDS)) ** 2 * sizes).astype(np.int64)
    logits = np.zeros(count)
    for field, size in enumerate(sizes):
        logits += rng.normal(0, 0.15, size)[codes[:, field]]
    for first, second in rng.permutation(FIELDS)[:12].reshape(6, 2):
        left, right = (rng.normal(size=sizes[field])[codes[:, field]] for field in (first, second))
        logits += 0.9 * (left - left.mean()) * (right - right.mean())
    clicks = rng.random(count) < 1 / (1 + np.exp(1.5 + logits.mean() - logits))
    return Rows(clicks.astype(np.float32), codes)


def table_rows(codes: NDArray[np.int64], training_rows: int, least: int = 5) -> tuple[NDArray[np.int64], int]:
    """Give each value a row of the table. A field's values that are rare in training share one row."""
    ids, height = np.empty_like(codes), 0
    for field, column in enumerate(codes.T):
        is_common = np.bincount(column[:training_rows], minlength=column.max() + 1) >= least
        ids[:, field] = height + (np.cumsum(is_common) * is_common)[column]
        height += int(is_common.sum()) + 1
    return ids, height


class DeepFEFM(nn.Layer):
    first: paddle.Tensor
    second: paddle.Tensor

    def __init__(self, height: int, fields: int = FIELDS, width: int = 8, hidden: int = 64) -> None:
        super().__init__()
        # Column 0 is a value's first-order weight, and the other columns are its embedding.
        small = paddle.ParamAttr(initializer=nn.initializer.Normal(std=0.05))
        self.table = nn.Embedding(height, 1 + width, sparse=True, weight_attr=small)
        first, second = np.triu_indices(fields, 1)
        self.register_buffer("first", paddle.to_tensor(first), persistable=False)
        self.register_buffer("second", paddle.to_tensor(second), persistable=False)
        self.pair_matrices = self.create_parameter(
            [len(first), width, width], default_initializer=nn.initializer.Normal(std=0.05)
        )
        self.deep = nn.Sequential(
            nn.Linear(fields * width + len(first), hidden),
            nn.ReLU(),
            nn.Dropout(0.2),
            nn.Linear(hidden, hidden),
            nn.ReLU(),
            nn.Linear(hidden, 1),
        )

    def pair_terms(self, embeddings: paddle.Tensor) -> paddle.Tensor:
        """[batch, fields, width] to [batch, pairs]."""
        by_field = embeddings.transpose([1, 0, 2])
        symmetric = self.pair_matrices + self.pair_matrices.transpose([0, 2, 1])
        left, right = paddle.gather(by_field, self.first), paddle.gather(by_field, self.second)
        return (paddle.matmul(left, symmetric) * right).sum(axis=2).t()

    def forward(self, ids: paddle.Tensor) -> paddle.Tensor:
        first_order = self.table(ids)[:, :, 0].sum(axis=1)
        embeddings = self.table(ids)[:, :, 1:]
        pairs = self.pair_terms(embeddings)
        deep = self.deep(paddle.concat([embeddings.flatten(1), pairs], axis=1))
        return first_order + pairs.sum(axis=1) + deep.squeeze(1)


def log_loss(labels: NDArray[np.float32], logits: NDArray[np.float64]) -> float:
    return float(np.mean(np.logaddexp(0, logits) - labels * logits))


def auc(labels: NDArray[np.float32], scores: NDArray[np.float64]) -> float:
    """The chance that a click scores above a non-click, with ties counted as half."""
    clicks, others = scores[labels == 1], np.sort(scores[labels == 0])
    beaten = np.searchsorted(others, clicks, "left") + np.searchsorted(others, clicks, "right")
    return float(beaten.sum() / (2 * len(clicks) * len(others)))


def predict(model: DeepFEFM, ids: NDArray[np.int64], batch_size: int) -> NDArray[np.float64]:
    model.eval()
    with paddle.no_grad():
        starts = range(0, len(ids), batch_size)
        logits = [model(paddle.to_tensor(ids[start : start + batch_size])).numpy() for start in starts]
    return np.concatenate(logits).astype(np.float64)


def fit(rows: Rows, epochs: int, batch_size: int, seed: int) -> tuple[float, float]:
    """Train on the first nine tenths, since logs are in time order. Return log loss and AUC on the rest."""
    split = len(rows.labels) * 9 // 10
    held_out = rows.labels[split:]
    if len(set(rows.labels[:split])) < 2 or len(set(held_out)) < 2:
        raise DataError(
            f"{len(rows.labels)} rows are too few or too uniform: the first nine tenths and the last tenth "
            "each need a click and a non-click"
        )
    ids, height = table_rows(rows.codes, split)
    rate = float(rows.labels[:split].mean())
    baseline = log_loss(held_out, np.full(len(held_out), math.log(rate / (1 - rate))))
    print(f"{split:,} rows to train on, {len(held_out):,} held out; the table has {height:,} rows")
    print(f"predicting the average click rate: log loss {baseline:.4f}, AUC 0.5000")

    paddle.seed(seed)
    rng, model = np.random.default_rng(seed), DeepFEFM(height)
    # lazy_mode updates only the table rows that a batch touches.
    optimizer = paddle.optimizer.Adam(0.003, parameters=model.parameters(), lazy_mode=True)
    for epoch in range(1, epochs + 1):
        model.train()
        order = rng.permutation(split)
        for start in tqdm(range(0, split, batch_size), desc=f"epoch {epoch}", unit="batch", leave=False):
            batch = order[start : start + batch_size]
            logits = model(paddle.to_tensor(ids[batch]))
            F.binary_cross_entropy_with_logits(logits, paddle.to_tensor(rows.labels[batch])).backward()
            optimizer.step()
            optimizer.clear_grad()
        scores = predict(model, ids[split:], batch_size)
        result = log_loss(held_out, scores), auc(held_out, scores)
        print(f"epoch {epoch}, on held-out rows: log loss {result[0]:.4f}, AUC {result[1]:.4f}")
    return result


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be at least 1, not {text}")
    return int(text)


def main(arguments: list[str] | None = None) -> tuple[float, float]:
    parser = argparse.ArgumentParser(description="Train DeepFEFM to predict clicks.")
    parser.add_argument("--data", type=Path, help="a Criteo-format file (default: synthetic rows)")
    parser.add_argument("--rows", type=positive, help="use this many (default: the whole file, or 60,000)")
    parser.add_argument("--epochs", type=positive, default=1, help="click models overfit after one")
    parser.add_argument("--batch-size", type=positive, default=128)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--seed", type=positive, default=1)
    options = parser.parse_args(arguments)
    try:
        paddle.set_device(options.device)
    except (ValueError, RuntimeError) as error:
        parser.error(str(error))
    try:
        if options.data is None:
            print("data: synthetic, generated by this script (name a Criteo file with --data)")
            rows = synthetic_rows(options.rows or 60_000, options.seed)
        else:
            print(f"data: {options.data}")
            rows = read_criteo(options.data, options.rows)
        return fit(rows, options.epochs, options.batch_size, options.seed)
    except DataError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
