"""Kills in the middle of `save` lose no checkpoint. The argument is the number of kills for each format."""

import itertools
import os
import random
import signal
import sys
import tempfile
import time
from pathlib import Path

import dygrad
from tests.stress.endurance import children


def save_state(path, number):
    dygrad.save({name: dygrad.full([50_000], number, "int32") for name in "abcd"}, path)


def load_state(path):
    return dygrad.concat([dygrad.load(path)[name] for name in "abcd"])


def save_program(path, number):
    layer = dygrad.nn.Linear(200, 500, dygrad.nn.initializer.Constant(number))
    dygrad.jit.save(layer, path, [dygrad.static.InputSpec([1, 200])])


def load_program(path):
    return dygrad.jit.load(path)(dygrad.eye(1, 200))


FORMATS = {
    "model.pdparams": (save_state, load_state),
    "model.safetensors": (save_state, load_state),
    "model.dygrad": (save_program, load_program),
}


def keep_saving(save, path, first, pipe):
    for number in itertools.count(first):
        save(path, number)
        os.write(pipe, b".")


def kill_while_saving(path, save, load, kills, chance):
    save(path, 0)
    began, number = time.perf_counter(), 0
    save(path, 0)
    duration = time.perf_counter() - began
    for _ in range(kills):
        reader, writer = os.pipe()
        child = children.start(keep_saving, save, path, number + 1, writer)
        os.close(writer)
        with open(reader, "rb", buffering=0) as reports:
            finished = len(reports.read(1))
            time.sleep(chance.uniform(0, 2 * duration))
            os.kill(child, signal.SIGKILL)
            assert children.status_of(child) == -signal.SIGKILL
            finished += len(reports.read())
        values = load(path)
        # The kill may fall between a save and its report.
        assert values.min() == values.max() and values.max().item() - number - finished in (0, 1)
        number = int(values.max())


def main(kills):
    chance = random.Random(0)
    for name, (save, load) in FORMATS.items():
        with tempfile.TemporaryDirectory() as folder:
            kill_while_saving(Path(folder, name), save, load, kills, chance)
            save(Path(folder, name), 0)
            beside = ["model.json", "model.pdiparams"] if save is save_program else []
            assert sorted(os.listdir(folder)) == [name, *beside]
        print(f"{name}: {kills} kills lost no checkpoint, and left no other file")


if __name__ == "__main__":
    main(int(sys.argv[1]))
