"""`python -m dygrad convert`."""

import argparse
import sys

from dygrad.kernels.core.errors import DygradError
from dygrad.onnx._api import convert


def _named_shape(text: str) -> tuple[str, list[int]]:
    name, _, sizes = text.rpartition("=")
    try:
        if name:
            return name, [int(size) for size in sizes.split(",")] if sizes else []
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(
        f"expected an input's name and sizes, as in x=1,3,224,224, but got {text!r}"
    )


def convert_command(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        "python -m dygrad convert", description="Write an ONNX model as a program."
    )
    parser.add_argument("model", help="the .onnx file")
    parser.add_argument("out", help="the program is written to OUT.dygrad")
    for option, meaning in (
        ("--shape", "fix sizes of an input that the model leaves dynamic; -1 keeps one so"),
        ("--example", "sizes of an input that the model takes, for when the usual ones fail"),
    ):
        parser.add_argument(
            option, action="append", default=[], type=_named_shape, metavar="NAME=N,N", help=meaning
        )
    given = parser.parse_args(arguments)
    try:
        print(
            f"Wrote {convert(given.model, given.out, shapes=dict(given.shape), example=dict(given.example))}"
        )
    except (DygradError, OSError) as error:
        print(error, file=sys.stderr)
        return 1
    return 0
