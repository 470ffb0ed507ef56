"""Recurrent networks, decoders and sound."""

from __future__ import annotations

from typing import Any

import keras
import numpy as np
import tensorflow as tf
import tf_keras
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from .workshop import Arrays, Export, Tensors, Workshop, batches, signature, spec, strings, tensorflow1, v1


def tagger(shop: Workshop, library: Any) -> tuple[Any, Export]:
    layers, width, words = library.layers, shop.size(4, 256), shop.size(20, 20_000)
    tokens = library.Input((None,), dtype="int32", name="tokens")
    x = layers.Embedding(words, width, "normal", mask_zero=True)(tokens)
    x = layers.Bidirectional(layers.LSTM(width, return_sequences=True))(x)
    x = layers.Bidirectional(layers.GRU(width, return_sequences=True), "sum")(x)
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, width // 2)(x, x))
    net = shop.perturb(library.Model(tokens, layers.Dense(5, name="tags")(x)))
    return net, Export(batches(lambda batch: {"tokens": shop.tokens(batch, shop.size(5, 60) + batch, words)}))


def bidirectional_keras2(shop: Workshop) -> Export:
    """Masked LSTM and GRU in both directions, then attention."""
    net, export = tagger(shop, tf_keras)
    net.save(shop.path)
    return export


def bidirectional_keras3(shop: Workshop) -> Export:
    """The same from Keras 3's `export`."""
    net, export = tagger(shop, keras)
    net.export(shop.path, verbose=False)
    return export


def keras3_saved_by_tensorflow(shop: Workshop) -> Export:
    """`tf.saved_model.save` gives the saver copies of Keras 3's variables. One signature writes the originals."""
    layers, width = keras.layers, shop.size(3, 256)
    stack = [layers.GRU(width), layers.BatchNormalization(momentum=0.5), layers.Dense(2)]
    net = shop.perturb(keras.Sequential([keras.Input((4, width)), *stack]))
    series = spec("series", None, 4, width)
    adapt = signature(lambda x: {"y": stack[1](stack[0](x), training=True)}, series)
    shop.save(net, serving_default=signature(lambda x: {"y": net(x)}, series), adapt=adapt)
    entries = ["serving_default", "adapt", "serving_default"]
    calls = [(entry, {"series": shop.normal(3, 4, width)}) for entry in entries]
    return Export(calls, keeps_state=True, needs_objects=True)


def audio_front_end(shop: Workshop) -> Export:
    """STFT, mel filters and MFCCs before a convolution, and back to sound."""
    window, bands = shop.size(48, 400), shop.size(8, 64)
    kernel = shop.weight(3, bands, shop.size(4, 128))

    def listen(waves: Any) -> Tensors:
        spectrum = tf.signal.stft(waves, window, window // 4, pad_end=True)
        filters = tf.signal.linear_to_mel_weight_matrix(bands, spectrum.shape[-1], 16_000, 125, 7500)
        mel = tf.math.log(tf.tensordot(tf.abs(spectrum), filters, 1) + 1e-3)
        cepstrum = tf.signal.mfccs_from_log_mel_spectrograms(mel)
        embedding = tf.reduce_max(tf.nn.conv1d(cepstrum, kernel, 1, "SAME"), 1)
        return {"mel": mel, "embedding": embedding, "echo": tf.signal.inverse_stft(spectrum, window, window // 4)}

    shop.save(kernel, serving_default=signature(listen, spec("waves", None, None)))
    return Export(batches(lambda batch: {"waves": shop.normal(batch, shop.size(100, 16_000) + batch)}))


def speech_commands(shop: Workshop) -> Export:
    """A frozen graph from a WAV file to a transcript, with the fused ops of TensorFlow 1's speech models."""
    window, width, samples = shop.size(60, 480), shop.size(4, 256), shop.size(400, 16_000)
    with tensorflow1() as session:
        sound, rate = tf.audio.decode_wav(v1.placeholder(tf.string, [], "wav"), 1, samples)
        ops, zeros = tf.raw_ops, tf.zeros([1, width])
        power = ops.AudioSpectrogram(input=sound, window_size=window, stride=window // 2, magnitude_squared=True)
        cepstrum = ops.Mfcc(spectrogram=power, sample_rate=rate, filterbank_channel_count=8, dct_coefficient_count=6)
        frames = tf.transpose(tf.identity(cepstrum, "cepstrum"), [1, 0, 2])
        length = tf.shape(frames)[:1]
        weights = {name: shop.normal(width) for name in ("wci", "wcf", "wco")}
        weights |= {"w": shop.normal(6 + width, 4 * width) / width, "b": shop.normal(4 * width)}
        steps = tf.cast(length[0], tf.int64)
        hidden = ops.BlockLSTM(seq_len_max=steps, x=frames, cs_prev=zeros, h_prev=zeros, use_peephole=True, **weights).h
        logits = tf.identity(tf.tensordot(hidden - tf.reduce_mean(hidden, 0), shop.normal(width, 5), 1), "logits")
        tf.identity(tf.sparse.to_dense(tf.nn.ctc_greedy_decoder(logits, length)[0][0]), "letters")
        tf.io.write_graph(session.graph, str(shop.folder), "model.pb", as_text=False)

    def wav(length: int) -> Arrays:
        sound = np.append(shop.normal(length) / 4, np.float32(0.5))
        return {"wav": strings([tf.audio.encode_wav(sound[:, None], 16_000).numpy()]).reshape(())}

    calls = [("main", wav(samples + 9)), ("main", wav(samples - 9))]
    return Export(calls, "model.pb", outputs=["cepstrum", "logits", "letters"])


def decoder(shop: Workshop) -> Export:
    """A transformer that decodes in a `while_loop`, with a growing cache and an expert chosen by `switch_case`."""
    width, words, heads = shop.size(8, 256), shop.size(12, 8000), 2
    table, attention = shop.weight(words, width), shop.weight(width, 3 * width)
    experts, unembed = [shop.weight(width, width) for _ in range(3)], shop.weight(width, words)

    def step(n: Any, tokens: Any, cache: Any, scores: Any) -> tuple[Any, ...]:
        x = tf.gather(table, tokens[:, -1]) * words**0.5 + tf.sin(tf.cast(n * tf.range(width), tf.float32) / width)
        fresh = tf.reshape(x @ attention, [-1, 1, 3, heads, width // heads])
        cache = tf.concat([cache, fresh], 1)
        weights = tf.nn.softmax(tf.einsum("bhd,bthd->bht", fresh[:, 0, 0], cache[:, :, 1]) / width**0.5)
        x += tf.reshape(tf.einsum("bht,bthd->bhd", weights, cache[:, :, 2]), [-1, width])
        x += tf.switch_case(n % 4, [lambda expert=expert: tf.nn.gelu(x @ expert) for expert in experts])
        logits = tf.nn.log_softmax(x @ unembed)
        tokens = tf.concat([tokens, tf.argmax(logits, 1, tf.int32)[:, None]], 1)
        return n + 1, tokens, cache, scores.write(n, tf.reduce_max(logits, 1))

    def decode(first: Any, limit: Any) -> Tensors:
        with tf.control_dependencies([tf.debugging.assert_positive(limit)]):
            cache = tf.zeros([tf.size(first), 0, 3, heads, width // heads])
        start = (0, first[:, None], cache, tf.TensorArray(tf.float32, 0, dynamic_size=True))
        shapes = [tf.TensorShape(dims) for dims in ([], [None, None], [None, None, *cache.shape[2:]], None)]
        _, tokens, _, scores = tf.while_loop(lambda n, *_: n < limit, step, start, tuple(shapes))
        return {"tokens": tokens, "scores": scores.stack()}

    def feed(batch: int) -> Arrays:
        return {"first": shop.rng.integers(0, words, batch, np.int32), "limit": np.array(shop.size(6, 48), np.int32)}

    function = signature(decode, spec("first", None, dtype=tf.int32), spec("limit", dtype=tf.int32))
    shop.save([table, attention, experts, unembed], serving_default=function)
    return Export(batches(feed))


def frozen_loop(shop: Workshop) -> Export:
    """A `.pbtxt`, in which freezing has lowered TensorFlow 2's control flow to Switch and Merge."""
    width = shop.size(4, 256)
    kernel = shop.weight(width, width)

    def step(state: Any, item: Any) -> Any:
        mixed = state @ kernel + item
        return tf.cond(tf.reduce_sum(item) > 0, lambda: tf.tanh(mixed), lambda: tf.nn.softsign(mixed) - 0.1)

    def run(series: Any, mode: Any) -> Any:
        states = tf.scan(step, tf.transpose(series, [1, 0, 2]))
        return tf.switch_case(mode, [lambda: states[-1], lambda: tf.reduce_mean(states, 0), lambda: states[1]])

    function = signature(run, spec("series", None, None, width), spec("mode", dtype=tf.int32))
    frozen = convert_variables_to_constants_v2(function.get_concrete_function())
    (shop.folder / "model.pbtxt").write_text(str(frozen.graph.as_graph_def()))
    calls = batches(lambda n: {"series": shop.normal(n, shop.size(6, 100), width), "mode": np.array(n, "i")}, "main")
    return Export(calls, "model.pbtxt", outputs=["Identity"])


MODELS = [
    bidirectional_keras2,
    bidirectional_keras3,
    keras3_saved_by_tensorflow,
    audio_front_end,
    speech_commands,
    decoder,
    frozen_loop,
]
