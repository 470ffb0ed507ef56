"""Times chainrt on narrow weights beside chainrt on the same model in f32, in interleaved rounds.

It needs `zoo.py build generation`. The other models are encoders that Keras quantises, or keeps in half precision.
"""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import zoo

ROUNDS = 7
WIDTH, HEADS, DEPTH = 768, 12, 6


def race(chainrt: str, models: dict[str, Path], inputs: Path, iterations: int) -> dict[str, float]:
    """The median milliseconds of a call of each model."""

    def one_round(model: Path) -> float:
        command = [chainrt, "bench", str(model), "-i", str(inputs), "--json", f"--iterations={iterations}"]
        return float(json.loads(subprocess.check_output(command))["median_ms"])

    rounds = [{name: one_round(model) for name, model in models.items()} for _ in range(ROUNDS)]
    return {name: statistics.median(times[name] for times in rounds) for name in models}


def race_generation(chainrt: str, source: Path, scratch: Path) -> None:
    models = {precision: scratch / f"{precision}.crt" for precision in ("f32", "bf16", "int8")}
    for precision, model in models.items():
        flags = [] if precision == "f32" else ["--quantize", precision]
        subprocess.run([chainrt, "compile", source / "saved_model", "-o", model, *flags], check=True)
    for precision, milliseconds in race(chainrt, models, source / "input.npz", 3).items():
        print(f"generation, {precision}: {1000 * zoo.GENERATED_TOKENS / milliseconds:.0f} tokens/s")


def export_encoder(form: str, folder: Path) -> Path:
    import keras

    keras.utils.set_random_seed(0)
    keras.config.set_dtype_policy(form if form.endswith("float16") else "float32")
    layers = keras.layers
    hidden = tokens = keras.Input((None, WIDTH))
    for _ in range(DEPTH):
        hidden = layers.LayerNormalization()(layers.MultiHeadAttention(HEADS, WIDTH // HEADS)(hidden, hidden) + hidden)
        hidden = layers.LayerNormalization()(layers.Dense(WIDTH)(layers.Dense(4 * WIDTH, "gelu")(hidden)) + hidden)
    model = keras.Model(tokens, hidden)
    if form.startswith("int"):
        model.quantize(form)
    model.export(folder / form, verbose=False)
    return folder / form


def race_keras(chainrt: str, scratch: Path) -> None:
    models = {form: export_encoder(form, scratch) for form in ("float32", "float16", "bfloat16", "int8", "int4")}
    for tokens in (1, 64):
        np.save(scratch / "x.npy", np.random.default_rng(0).normal(size=(1, tokens, WIDTH)).astype(np.float32))
        for form, milliseconds in race(chainrt, models, scratch / "x.npy", 20).items():
            print(f"Keras, {tokens} tokens, {form}: {milliseconds:.2f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", required=True, help="the chainrt executable")
    parser.add_argument("--dir", type=Path, default=zoo.DEFAULT_DIR, help="default: %(default)s")
    arguments = parser.parse_args()
    os.environ.update(TF_CPP_MIN_LOG_LEVEL="2", KERAS_BACKEND="tensorflow")
    with tempfile.TemporaryDirectory() as scratch:
        race_generation(arguments.bin, arguments.dir / "generation", Path(scratch))
        race_keras(arguments.bin, Path(scratch))
