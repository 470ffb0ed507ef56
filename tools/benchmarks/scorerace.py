"""Times `chainrt score` beside a tf.data script on a CSV file, and tokenising beside TensorFlow Text.

TensorFlow's times leave out starting Python and loading the model. The time of `score` is that of the whole command.
"""

from __future__ import annotations

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import tensorflow as tf
import tensorflow_text  # noqa: F401

ROWS, WIDTH, SENTENCES, ROUNDS = 1_000_000, 16, 10_000, 3
rng = np.random.default_rng(0)


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def write_table(path: Path, rows: int) -> None:
    block = "".join(",".join(f"{value:.6f}" for value in row) + "\n" for row in rng.normal(size=(10_000, WIDTH)))
    with path.open("w") as file:
        file.write(",".join(f"x_{column}" for column in range(WIDTH)) + "\n")
        file.writelines([block] * (rows // 10_000))


def race_scoring(chainrt: str, model: Path, folder: Path) -> None:
    table, ours, theirs = folder / "rows.csv", folder / "ours.npz", folder / "theirs.npz"
    signature = tf.saved_model.load(str(model)).signatures["serving_default"]

    def with_tensorflow() -> None:
        lines = tf.data.TextLineDataset(str(table)).skip(1).batch(1024)
        batches = lines.map(lambda text: tf.stack(tf.io.decode_csv(text, [0.0] * WIDTH), 1), tf.data.AUTOTUNE)
        np.savez(theirs, np.concatenate([signature(x=x)["probabilities"] for x in batches.prefetch(tf.data.AUTOTUNE)]))

    def with_chainrt() -> int:
        """Gives the peak memory in KiB."""
        command = ["/usr/bin/time", "-f", "%M", chainrt, "score", str(model), "-i", str(table), "-o", str(ours)]
        return int(subprocess.run(command, check=True, capture_output=True).stderr.split()[-1])

    write_table(table, ROWS)
    times = np.median([[seconds(with_chainrt), seconds(with_tensorflow)] for _ in range(ROUNDS)], 0)
    np.testing.assert_allclose(np.load(ours)["probabilities"], np.load(theirs)["arr_0"], atol=1e-5)
    print(f"{ROWS} rows: chainrt {times[0]:.2f} s, tf.data {times[1]:.2f} s")
    for rows in (ROWS, 10 * ROWS):
        write_table(table, rows)
        print(f"{rows} rows: a peak of {with_chainrt() / 1024:.1f} MiB")


def race_tokenising(chainrt: str, model: Path, folder: Path) -> None:
    words = (Path(__file__).parents[2] / "docs/architecture.md").read_text().split()
    texts = np.array([" ".join(words[at : at + 24]).encode() for at in rng.integers(len(words), size=SENTENCES)])
    np.save(folder / "texts.npy", texts)
    loaded = tf.saved_model.load(str(model))
    call = partial(loaded.signatures["serving_default"], text=tf.constant(texts))
    call()
    command = [chainrt, "bench", str(model), "-i", str(folder / "texts.npy"), "--json", "--warm-up=1", "--iterations=3"]
    ours = json.loads(subprocess.check_output(command))["median_ms"]
    theirs = 1000 * statistics.median(seconds(call) for _ in range(ROUNDS))
    print(f"{model.parent.name}: chainrt {ours:.0f} ms, TensorFlow Text {theirs:.0f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", required=True, help="the chainrt executable")
    parser.add_argument("--mlp", type=Path, help="the SavedModel of tiny_mlp, which zoo.py builds")
    parser.add_argument("--text", type=Path, nargs="*", default=[], help="SavedModels with one input, `text`")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if arguments.mlp:
            race_scoring(arguments.bin, arguments.mlp, Path(folder))
        for model in arguments.text:
            race_tokenising(arguments.bin, model, Path(folder))
