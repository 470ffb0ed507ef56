"""The fused ops of speech models, from a WAV file to labels."""

from __future__ import annotations

import io
import wave

import numpy as np

from ..case import F32, F64, I16, I32, STRING, Case, Results, Tol, f32, i32, i64, invalid, op, summed, text


def wav(samples: np.ndarray, rate: int = 8000) -> bytes:
    file = io.BytesIO()
    with wave.open(file, "wb") as writer:
        writer.setparams((samples.shape[1], samples.itemsize, rate, 0, "NONE", ""))
        writer.writeframes(samples.tobytes())
    return file.getvalue()


@op("DecodeWav", [STRING])
def decode_wav(c: Case) -> Results:
    samples = c.data([c.width(), c.between(1, 2)], I16, (-32768, 32767))
    samples[-1] = -9  # an .npy file would drop a final NUL
    wanted = {"desired_channels": c.pick(-1, 1, 3), "desired_samples": c.pick(-1, c.width())}
    return c.op(text(wav(samples, c.pick(8000, 44100))), **wanted)


@op("AudioSpectrogram", [F32], Tol(rel=8, peak=4))
def spectrogram(c: Case) -> Results:
    window = c.pick(2, 8, 13, 30)
    samples = c.data([9000 if c.large else c.between(window, 4 * window), c.between(1, 2)])
    return c.op(samples, window_size=window, stride=c.between(1, 20), magnitude_squared=c.chance())


@op("Mfcc", [F32], Tol(rel=8, peak=8))
def mfcc(c: Case) -> Results:
    bands, power = c.pick(4, 13, 40), c.data([c.between(1, 2), c.between(1, 4), c.pick(33, 129)], span=(0, 9))
    limits = {"lower_frequency_limit": c.pick(0.0, 20.0, 300.0), "upper_frequency_limit": c.pick(4000.0, 7600.0)}
    counts = {"filterbank_channel_count": bands, "dct_coefficient_count": c.between(1, bands)}
    return c.op(power, c.meta(c.pick(16_000, 22_050), I32), **limits, **counts)


@op("BlockLSTM BlockLSTMV2", [F32], Tol(rel=64, abs=64))
def block_lstm(c: Case) -> Results:
    steps, batch, features, cells = c.between(1, 4), c.between(1, 3), c.between(1, 9), c.pick(1, 4, 9)
    length, states = c.pick(steps, c.between(1, steps)), [c.data([batch, cells]) for _ in range(2)]
    weights = [c.data([features + cells, 4 * cells], span=(-0.5, 0.5)), *(c.data([n * cells]) for n in (1, 1, 1, 4))]
    attrs = {"cell_clip": c.pick(-1.0, 0.5, 3.0), "use_peephole": c.chance()}
    attrs |= {"forget_bias": c.pick(0.0, 1.0)} if c.name == "BlockLSTM" else {}
    results = c.op(i64(length), c.data([steps, batch, features]), *states, *weights, **attrs)
    # Past the length, TensorFlow writes only the states.
    return results if length == steps else [results.cs, results.h]


@op("CTCGreedyDecoder", (F32, F64), summed(9))
def greedy_decoder(c: Case) -> Results:
    steps, batch, classes = c.between(1, 9), c.between(1, 4), c.between(1, 4)
    attrs = {"merge_repeated": c.chance(), "blank_index": c.between(-classes, classes - 1)}
    return c.op(c.data([steps, batch, classes]), c.indices([batch], steps + 1, I32), **attrs)


invalid(
    "DecodeWav",
    other=lambda c: c.op(text("not a sound")),
    narrow=lambda c: c.op(text(wav(np.ones([4, 1], np.uint8)))),
    truncated=lambda c: c.op(text(wav(np.full([4, 1], -9, I16))[:-2])),
)
invalid("AudioSpectrogram", rank=lambda c: c.op(f32(9), window_size=4, stride=2))
invalid("Mfcc", rank=lambda c: c.op(f32(2, 9), i32(16_000)))
invalid(
    "BlockLSTM BlockLSTMV2",
    weights=lambda c: c.op(i64(1), f32(1, 1, 2), f32(1, 1), f32(1, 1), f32(2, 4), f32(1), f32(1), f32(1), f32(4)),
)
invalid("CTCGreedyDecoder", length=lambda c: c.op(f32(2, 1, 3), i32([3])))
