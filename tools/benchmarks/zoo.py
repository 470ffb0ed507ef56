"""Real workloads, with TensorFlow's answers to them.

  zoo.py build [NAME...]              writes the models (needs requirements-race.txt; weights come from huggingface.co)
  zoo.py check --bin PATH [NAME...]   runs chainrt on every form and input of each (needs NumPy only)
  zoo.py ops [NAME...]                the TensorFlow ops that each uses, function library included

A model's folder holds saved_model/, input.npz, expected.npz and model.json; input2.npz and expected2.npz where a
dimension is dynamic; model.mlir where the graph is straight-line; frozen.pb where it also keeps no state. No graph
is optimised. In frozen.pb the placeholders and the sinks are named as the keys of the .npz files.
"""

from __future__ import annotations

import argparse
import json
import logging
import os
import shlex
import shutil
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator

from benchmarks import mixed

Arrays = dict[str, np.ndarray]
Feed = Callable[..., Arrays]

DEFAULT_DIR = Path.home() / ".cache/chainrt-zoo"
GENERATED_TOKENS = 64
FORMS = {"mlir": "model.mlir", "saved_model": "saved_model", "frozen": "frozen.pb"}


@dataclass
class Model:
    fn: Callable[..., dict[str, Any]] | None  # named tensors to named tensors
    feed: Feed  # (rng, *size) to inputs
    sizes: Sequence[tuple[int, ...]]  # of the first and second input; the dimensions that differ are dynamic
    weights: str = "seeded"
    entry: str = "serving_default"
    tolerance: float = 1e-4  # of `error`: other f32 runtimes are off by about 1e-6, half-precision weights by 1e-3
    tables: Sequence[Any] = ()
    variables: Sequence[Any] = ()  # needed only where `fn` writes to some that it does not read
    stateful: bool = False  # has tables or writes to variables, so it cannot be frozen
    dispatch_ops: int = 0  # set where the workload measures the cost of dispatching that many ops

    def save(self, path: Path, inputs: Sequence[Arrays]) -> Any:
        """Writes the SavedModel; returns the concrete function to make the other forms from, if any."""
        import tensorflow as tf

        specs = {}
        for key, first in inputs[0].items():
            shape = [a if a == b else None for a, b in zip(first.shape, inputs[-1][key].shape, strict=False)]
            specs[key] = tf.TensorSpec(shape, tf.as_dtype(first.dtype), key)
        function = tf.function(self.fn, autograph=False).get_concrete_function(**specs)
        root = tf.Module()
        root.state = [*(self.variables or function.variables), *self.tables]
        tf.saved_model.save(root, str(path), {self.entry: function})
        return function


# Inputs and weights


def images(side: int, key: str = "image", scale: float = 1, shift: float = 0, nchw: bool = False) -> Feed:
    """Pictures with structure at several scales: white noise would pool to the same features every time."""

    def feed(rng: Generator, batch: int) -> Arrays:
        blocks = (rng.normal(size=(batch, n, n, 3)).repeat(side // n, 1).repeat(side // n, 2) for n in (1, 4, 16, side))
        pixels = np.tanh(sum(rng.uniform(0.2, 0.7, (batch, 1, 1, 1)) * block for block in blocks)) * scale + shift
        return {key: np.ascontiguousarray(pixels.transpose(0, 3, 1, 2) if nchw else pixels, np.float32)}

    return feed


PROSE = """The ferry left the harbour before dawn, and nobody on board expected the fog to lift. A compiler turns a
program into steps that a machine can follow. She planted tomatoes in May, but the frost took half of them. It was
the dullest film of the year, although the music was wonderful. Prices rose by four percent while wages stood still.
After the rain stopped, the children ran down to the river to see whether the old bridge had held. """


def sentences(repo: str) -> Feed:
    """Tokenised English; the last eighth or so of each row is padding, which the mask hides."""
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_pretrained(repo)
    tokenizer.no_padding()
    words = (PROSE * 4).split()

    def feed(rng: Generator, batch: int, length: int) -> Arrays:
        ids, mask = np.zeros((2, batch, length), np.int32)
        for row in range(batch):
            tokenizer.enable_truncation(length - length // 8 - row)
            tokens = tokenizer.encode(" ".join(words[rng.integers(len(words) // 4) :])).ids
            ids[row, : len(tokens)], mask[row, : len(tokens)] = tokens, 1
        return {"input_ids": ids, "attention_mask": mask}

    return feed


def padded_ids(vocabulary: int) -> Feed:
    """Rows of token ids; all but the first end in padding (0)."""

    def feed(rng: Generator, batch: int, length: int) -> Arrays:
        lengths = np.array([length, *rng.integers(length // 2, length, batch - 1)])
        ids = rng.integers(1, vocabulary, (batch, length)) * (np.arange(length) < lengths[:, None])
        return {"tokens": ids.astype(np.int32)}

    return feed


def pretrained(kind: str, repo: str) -> Any:
    import transformers

    net, report = getattr(transformers, kind).from_pretrained(repo, use_safetensors=True, output_loading_info=True)
    assert not report["missing_keys"], f"{repo} lacks {report['missing_keys']}"
    return net


def seed(net: Any, rng: Generator, sample: np.ndarray | None = None) -> Any:
    """Draws a Keras model's weights, then takes its batch-norm statistics from `sample` as training would."""
    for weight in net.trainable_weights:
        shape, name = tuple(weight.shape), weight.name.rpartition("/")[2]
        if "gamma" in name:
            value = rng.uniform(0.5, 1.0, shape)
        elif "beta" in name:
            value = rng.normal(0.3, 0.3, shape)
        elif "embeddings" in name:
            value = rng.normal(0, 1, shape)
        else:
            value = rng.normal(0, 0.1 if len(shape) == 1 or "bias" in name else np.prod(shape[:-1]) ** -0.5, shape)
        weight.assign(np.asarray(value, np.float32))
    if sample is not None:
        for layer in net.layers:
            if hasattr(layer, "moving_mean"):
                layer.momentum = 0.0
            if hasattr(layer, "rate"):  # dropout would make the statistics differ from build to build
                layer.rate = 0.0
        net(sample, training=True)
    return net


def classifier(application: Callable[..., Any], rng: Generator, feed: Feed) -> Model:
    net = seed(application(weights=None, classifier_activation=None), rng, feed(rng, 16)["image"])
    return Model(lambda image: {"logits": net(image, training=False)}, feed, [(1,), (3,)])


def perceptron(rng: Generator, *widths: int) -> tuple[Callable[[Any], Any], list[Any]]:
    """Dense layers with ReLU between them, and their variables."""
    import tensorflow as tf

    draw = lambda deviation, *shape: tf.Variable(np.float32(rng.normal(0, deviation, shape)))  # noqa: E731
    layers = [(draw((2 / a) ** 0.5, a, b), draw(0.1, b)) for a, b in zip(widths, widths[1:], strict=False)]

    def apply(x: Any) -> Any:
        for n, (kernel, bias) in enumerate(layers):
            x = tf.nn.bias_add(tf.matmul(tf.nn.relu(x) if n else x, kernel), bias)
        return x

    return apply, [variable for layer in layers for variable in layer]


# The models


def resnet50(rng: Generator) -> Model:
    """Takes NCHW pictures, as published, and computes in NHWC."""
    net = pretrained("TFResNetForImageClassification", repo := "microsoft/resnet-50")
    return Model(lambda image: {"logits": net(image).logits}, images(224, scale=2, nchw=True), [(1,), (3,)], repo)


def vit_base(rng: Generator) -> Model:
    net = pretrained("TFViTForImageClassification", repo := "google/vit-base-patch16-224")
    return Model(lambda image: {"logits": net(image).logits}, images(224, nchw=True), [(1,), (2,)], repo)


def minilm(rng: Generator) -> Model:
    import tensorflow as tf

    net = pretrained("TFBertModel", repo := "sentence-transformers/all-MiniLM-L6-v2")

    def fn(input_ids: Any, attention_mask: Any) -> dict[str, Any]:
        hidden = net(input_ids, attention_mask=attention_mask).last_hidden_state
        mask = tf.cast(attention_mask, tf.float32)[:, :, None]
        mean = tf.reduce_sum(hidden * mask, 1) / tf.reduce_sum(mask, 1)
        return {"hidden": hidden, "embedding": tf.math.l2_normalize(mean, 1)}

    return Model(fn, sentences(repo), [(1, 128), (3, 37)], repo)


def distilgpt2(rng: Generator) -> Model:
    net = pretrained("TFGPT2LMHeadModel", repo := "distilbert/distilgpt2")

    def fn(input_ids: Any, attention_mask: Any) -> dict[str, Any]:
        out = net(input_ids, attention_mask=attention_mask, use_cache=False, output_hidden_states=True)
        return {"logits": out.logits, "hidden": out.hidden_states[-1]}

    return Model(fn, sentences(repo), [(1, 64), (2, 19)], repo)


def generation(rng: Generator) -> Model:
    """distilgpt2 continues a prompt greedily in one call, with a cache of keys and values."""
    import tensorflow as tf

    net = pretrained("TFGPT2LMHeadModel", repo := "distilbert/distilgpt2")
    prompts = sentences(repo)

    def step(ids: Any, cache: Any) -> tuple[Any, Any, list[Any]]:
        out = net.transformer(ids, past_key_values=cache, use_cache=True)
        logits = tf.matmul(out.last_hidden_state[:, -1], net.transformer.wte.weights[0], transpose_b=True)
        best = tf.argmax(logits, -1, tf.int32)[:, None]
        return best, tf.reduce_max(logits, -1, keepdims=True), list(out.past_key_values)

    def extend(tokens: Any, scores: Any, cache: list[Any]) -> tuple[Any, Any, list[Any]]:
        token, score, cache = step(tokens[:, -1:], cache)
        return tf.concat([tokens, token], 1), tf.concat([scores, score], 1), cache

    def fn(prompt: Any) -> dict[str, Any]:
        first = step(prompt, None)
        row, entry = tf.TensorShape([None, None]), tf.TensorShape([2, None, net.config.n_head, None, 64])
        more = lambda tokens, *_: tf.shape(tokens)[1] < GENERATED_TOKENS  # noqa: E731
        tokens, scores, _ = tf.while_loop(more, extend, first, (row, row, [entry] * net.config.n_layer))
        return {"tokens": tokens, "scores": scores}

    def feed(rng: Generator, batch: int, length: int) -> Arrays:
        return {"prompt": prompts(rng, batch, 2 * length)["input_ids"][:, :length]}

    return Model(fn, feed, [(1, 16), (2, 9)], repo)


def mobilenet_v2(rng: Generator) -> Model:
    """From Keras 2, whose batch norm is one op."""
    import tf_keras

    return classifier(tf_keras.applications.MobileNetV2, rng, images(224))


def efficientnet_b0(rng: Generator) -> Model:
    """From Keras 3, whose batch norm is spelled out in arithmetic."""
    import keras

    return classifier(keras.applications.EfficientNetB0, rng, images(224, scale=127.5, shift=127.5))


def lstm_tagger(rng: Generator) -> Model:
    """Two masked LSTM layers: While loops over TensorLists."""
    import tensorflow as tf
    from tf_keras import Sequential, layers

    recurrent = [layers.LSTM(256, return_sequences=True) for _ in range(2)]
    net = Sequential([layers.Embedding(10_000, 128, mask_zero=True), *recurrent, layers.Dense(17)])
    net.build([None, None])
    seed(net, rng)

    def fn(tokens: Any) -> dict[str, Any]:
        logits = net(tokens, training=False)
        return {"logits": logits, "tags": tf.argmax(logits, -1)}

    return Model(fn, padded_ids(10_000), [(1, 64), (5, 23)])


def recommender(rng: Generator) -> Model:
    """DLRM over 13 counts and 26 strings (8 looked up, 18 hashed), plus a wide part over hashed crosses."""
    import tensorflow as tf

    known, rows, width = 1000, 10_000, 32
    draw = lambda *shape: tf.Variable(np.float32(rng.normal(0, 0.25, shape)))  # noqa: E731
    entries = [([f"c{n}_{i}" for i in range(known)], rng.permutation(known) + 1) for n in range(8)]
    tables = [tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(*pair), 0) for pair in entries]
    embeddings, wide = [draw(known + 1 if n < 8 else rows, width) for n in range(26)], draw(100_000)
    pairs = np.flatnonzero(np.tri(27, k=-1))
    bottom, _ = perceptron(rng, 13, 512, 256, width)
    top, _ = perceptron(rng, width + len(pairs), 512, 256, 1)

    def fn(counts: Any, categories: Any) -> dict[str, Any]:
        columns, bucket = tf.unstack(categories, axis=1), tf.strings.to_hash_bucket_fast
        ids = [table.lookup(c) for table, c in zip(tables, columns, strict=False)]
        ids += [bucket(c, rows) for c in columns[8:]]
        dense = tf.nn.relu(bottom(tf.math.log1p(counts) * 0.1))
        vectors = tf.stack([dense, *map(tf.gather, embeddings, ids)], 1)
        products = tf.reshape(tf.matmul(vectors, vectors, transpose_b=True), [-1, 27 * 27])
        deep = top(tf.concat([dense, tf.gather(products, pairs, axis=1)], 1))
        crosses = tf.stack([tf.strings.join(columns[n : n + 2], "_x_") for n in range(6)], 1)
        return {"score": tf.sigmoid(deep[:, 0] + tf.reduce_sum(tf.gather(wide, bucket(crosses, 100_000)), 1))}

    def feed(rng: Generator, batch: int) -> Arrays:
        words = [[f"c{n}_{rng.integers(1200 if n < 8 else 10**9)}" for n in range(26)] for _ in range(batch)]
        return {"counts": rng.geometric(0.05, (batch, 13)).astype(np.float32), "categories": np.array(words, "S")}

    return Model(fn, feed, [(32,), (5,)], tables=tables, stateful=True)


def tiny_mlp(rng: Generator) -> Model:
    """So little arithmetic that only the runtime's overhead shows."""
    import tensorflow as tf

    net, _ = perceptron(rng, 16, 32, 32, 4)
    feed = lambda rng, batch: {"x": rng.normal(size=(batch, 16)).astype(np.float32)}  # noqa: E731
    return Model(lambda x: {"probabilities": tf.nn.softmax(net(x))}, feed, [(1,), (7,)])


def train_step(rng: Generator) -> Model:
    """One Adam step of a classifier, saved in mid-training; `probe` is computed from the updated variables."""
    import tensorflow as tf

    net, variables = perceptron(rng, 784, 512, 256, 10)
    adam = tf.compat.v1.train.AdamOptimizer(1e-3)

    def fn(x: Any, labels: Any) -> dict[str, Any]:
        with tf.GradientTape() as tape:
            losses = tf.nn.softmax_cross_entropy_with_logits(tf.one_hot(labels, 10, 0.91, 0.01), net(x))
            loss = tf.reduce_mean(losses)
        adam.apply_gradients(zip(tape.gradient(loss, variables), variables, strict=False))
        return {"losses": losses, "probe": net(x[:1])}

    def feed(rng: Generator, batch: int) -> Arrays:
        return {"x": rng.normal(size=(batch, 784)).astype(np.float32), "labels": rng.integers(0, 10, batch, np.int32)}

    for _ in range(20):
        fn(**feed(rng, 64))
    return Model(fn, feed, [(64,), (9,)], variables=variables + adam.variables(), stateful=True)


def dispatch_chain(rng: Generator) -> Model:
    """10,000 scalar ops, each waiting for the one before."""
    import tensorflow as tf

    def fn(x: Any) -> dict[str, Any]:
        factor, step = tf.constant(1 + 2**-13), tf.constant(2**-12)
        for _ in range(5000):
            x = tf.raw_ops.AddV2(x=tf.raw_ops.Mul(x=x, y=factor), y=step)
        return {"y": x}

    return Model(fn, lambda rng: {"x": np.array(rng.uniform(0, 4), np.float32)}, [()], "none", dispatch_ops=10_000)


def dispatch_dag(rng: Generator) -> Model:
    """100 layers of 100 ops on 16-element vectors: one scales, the next adds each vector to a random other."""
    import tensorflow as tf

    scales = (rng.choice([-1, 1], (100, 16)) * rng.uniform(0.6, 0.8, (100, 16))).astype(np.float32)
    partners = [rng.permutation(100) for _ in range(50)]

    def fn(x: Any) -> dict[str, Any]:
        row, factors = [x] * 100, [tf.constant(scale) for scale in scales]
        for order in partners:
            row = [tf.raw_ops.Mul(x=value, y=factor) for value, factor in zip(row, factors, strict=False)]
            row = [tf.raw_ops.AddV2(x=row[order[n]], y=row[order[n - 1]]) for n in range(100)]
        return {"y": tf.stack(row)}

    return Model(fn, lambda rng: {"x": rng.normal(size=16).astype(np.float32)}, [()], dispatch_ops=10_000)


def dispatch_mixed(rng: Generator) -> Model:
    """A chain of 5,000 ops of random kinds, dtypes, ranks, broadcasts and sizes. The output joins eleven results."""
    import tensorflow as tf

    inputs = list(rng.normal(size=(2, 4, 6)).astype(np.float32))
    steps = mixed.draw(rng, inputs[0], 5000)

    def fn(x: Any) -> dict[str, Any]:
        results = [x]
        for step in steps:
            results.append(step.apply(results))
        samples = [results[1], *results[500::500]]
        return {"y": tf.concat([tf.reshape(tf.cast(sample, tf.float32), [-1]) for sample in samples], 0)}

    return Model(fn, lambda _: {"x": inputs.pop(0)}, [()], "none", dispatch_ops=len(steps))


MODELS = [
    resnet50, mobilenet_v2, efficientnet_b0, vit_base, minilm, distilgpt2,
    lstm_tagger, recommender, tiny_mlp, train_step, generation, dispatch_mixed, dispatch_chain, dispatch_dag,
]  # fmt: skip


# Building


def answer(path: Path, entry: str, inputs: Arrays) -> Arrays:
    """What TensorFlow computes from a freshly loaded SavedModel."""
    import tensorflow as tf

    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        signature = tf.compat.v1.saved_model.load(session, ["serve"], str(path)).signature_def[entry]
        fetches = {key: signature.outputs[key].name for key in sorted(signature.outputs)}
        results = session.run(fetches, {signature.inputs[key].name: value for key, value in inputs.items()})
    return {key: plain(value) for key, value in results.items()}


def plain(value: Any) -> np.ndarray:
    array = np.asarray(value)
    return array.astype("S") if array.dtype == object else array


def count_ops(path: Path, entry: str) -> Counter[str]:
    """The nodes that a SavedModel's signature and initialiser reach, through every function they call."""
    from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

    meta = SavedModel.FromString((path / "saved_model.pb").read_bytes()).meta_graphs[0]
    graph = {node.name: node for node in meta.graph_def.node}
    library = {function.signature.name: function.node_def for function in meta.graph_def.library.function}
    names = [t.name for key in (entry, "__saved_model_init_op") for t in meta.signature_def[key].outputs.values()]
    names += [n for key in ("saved_model_main_op", "legacy_init_op") for n in meta.collection_def[key].node_list.value]
    nodes = []
    while names:
        if (node := graph.pop(names.pop().lstrip("^").partition(":")[0], None)) is not None:
            nodes.append(node)
            names += node.input
    for node in nodes:  # grows as calls are found
        for callee in (f for value in node.attr.values() for f in (value.func, *value.list.func)):
            nodes += library.pop(callee.name, [])
    return Counter(node.op for node in nodes)


def freeze(function: Any) -> Any:
    """The function's GraphDef, with constants for variables, calls inlined, and each sink named as its output."""
    import tensorflow as tf
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    frozen = convert_variables_to_constants_v2(function, lower_control_flow=False)
    graph_def, keys = frozen.graph.as_graph_def(), sorted(function.structured_outputs)
    sinks = {tensor.op.name: key for tensor, key in zip(frozen.outputs, keys, strict=True)}
    for node in graph_def.node:
        node.name = sinks.get(node.name, node.name)
    graph_def.ClearField("library")
    graph_def.ClearField("debug_info")
    return tf.compat.v1.graph_util.extract_sub_graph(graph_def, keys)


def resources(model: Model, function: Any, graph: Any) -> tuple[dict[str, Any], list[Any]]:
    """Adds to `graph` a stand-in for each variable, table and tensor that `function` captures, and ops to fill them."""
    import tensorflow as tf

    variables = {id(v.handle): np.asarray(v.numpy()) for v in model.variables or function.variables}
    entries = {id(t.resource_handle): [column.numpy() for column in t.export()] for t in model.tables}
    handles, fills, ops = {}, [], tf.raw_ops
    with graph.as_default():
        for n, (outer, inner) in enumerate(function.graph.captures):
            if (value := variables.get(id(outer))) is not None:
                handle = ops.VarHandleOp(dtype=value.dtype, shape=value.shape, shared_name=f"variable{n}")
                fills.append(ops.AssignVariableOp(resource=handle, value=value))
            elif (table := entries.get(id(outer))) is not None:
                keys, values = (tf.constant(column[np.argsort(table[0])]) for column in table)
                handle = ops.HashTableV2(key_dtype=keys.dtype, value_dtype=values.dtype, shared_name=f"table{n}")
                fills.append(ops.LookupTableImportV2(table_handle=handle, keys=keys, values=values))
            else:
                handle = tf.constant(outer.numpy())
            handles[inner.name] = handle
    return handles, fills


def write_graphs(folder: Path, model: Model, function: Any, input_keys: Sequence[str]) -> None:
    """Writes model.mlir and frozen.pb where the graph allows. State goes into `_tfrt_resource_init`."""
    import tensorflow as tf

    from fixtures import emit

    graph_def = function.graph.as_graph_def() if model.stateful else freeze(function)
    if any(value.HasField("func") or value.list.func for node in graph_def.node for value in node.attr.values()):
        return
    module, graph, keys = emit.Module(), tf.Graph(), sorted(function.structured_outputs)
    if model.stateful:
        handles, fills = resources(model, function, graph)
        module.add("_tfrt_resource_init", {}, {}, fills)
        sinks = {key: tensor.name for key, tensor in zip(keys, function.outputs, strict=True)}
    else:
        (folder / FORMS["frozen"]).write_bytes(graph_def.SerializeToString())
        handles, sinks = {}, {key: f"{key}:0" for key in keys}
    with graph.as_default():
        tf.import_graph_def(graph_def, handles, name="main")
    tensor = lambda name: graph.get_tensor_by_name(f"main/{name}")  # noqa: E731
    effects = [op for op in graph.get_operations() if op.name.startswith("main/") and op.op_def.is_stateful]
    module.add("main", {k: tensor(f"{k}:0") for k in input_keys}, {k: tensor(n) for k, n in sinks.items()}, effects)
    (folder / FORMS["mlir"]).write_text(module.text())


def build(define: Callable[[Generator], Model], folder: Path) -> None:
    started, rng = time.monotonic(), np.random.default_rng(list(folder.name.encode()))
    model = define(rng)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    saved = folder / FORMS["saved_model"]
    inputs = [model.feed(rng, *size) for size in model.sizes]
    function = model.save(saved, inputs)
    for suffix, arrays in zip(("", "2"), inputs, strict=False):
        np.savez(folder / f"input{suffix}.npz", allow_pickle=False, **arrays)
        np.savez(folder / f"expected{suffix}.npz", allow_pickle=False, **answer(saved, model.entry, arrays))
    # The check can only fail if the answer depends on the input.
    expected, other = read(folder / "expected.npz"), answer(saved, model.entry, model.feed(rng, *model.sizes[0]))
    change = min(error(other[key], want) for key, want in expected.items() if want.dtype.kind == "f")
    assert 100 * model.tolerance < change < np.inf, f"{folder.name}: another input moves an output by {change:.1e}"
    if function is not None:
        write_graphs(folder, model, function, list(inputs[0]))
    ops = count_ops(saved, model.entry)
    facts = {key: getattr(model, key) for key in ("entry", "tolerance", "weights", "stateful", "dispatch_ops")}
    (folder / "model.json").write_text(json.dumps({**facts, "ops": dict(sorted(ops.items()))}, indent=1) + "\n")
    summary = f"{ops.total()} ops; {' '.join(forms(folder))}; another input moves it by {change:.2f}"
    print(f"{folder.name}: {summary}; {time.monotonic() - started:.0f} s", flush=True)


# Checking


def read(path: Path) -> Arrays:
    with np.load(path) as archive:
        return dict(archive)


def facts(folder: Path) -> dict[str, Any]:
    return json.loads((folder / "model.json").read_text())


def forms(folder: Path) -> list[str]:
    return [form for form, name in FORMS.items() if (folder / name).exists()]


def entry(folder: Path, form: str) -> str:
    return facts(folder)["entry"] if form == "saved_model" else "main"


def error(got: np.ndarray, want: np.ndarray) -> float:
    """The largest difference relative to the largest expected magnitude. Only floats may differ at all."""
    if want.dtype.kind != "f":
        return 0.0 if np.array_equal(got, want) else np.inf
    relative = np.abs(got.astype(np.float64) - want).max() / np.abs(want).max()
    return float(relative) if np.isfinite(relative) else np.inf


def compare(got: Arrays, folder: Path, suffix: str = "") -> float:
    """The worst `error` among the outputs; ValueError says what is wrong, if anything is."""
    expected, tolerance = read(folder / f"expected{suffix}.npz"), facts(folder)["tolerance"]
    if set(got) != set(expected):
        raise ValueError(f"outputs are {sorted(got)}, expected {sorted(expected)}")
    worst = 0.0
    for key, want in expected.items():
        have = got[key]
        if have.shape != want.shape or not (have.dtype == want.dtype or have.dtype.kind == want.dtype.kind == "S"):
            raise ValueError(f"{key} is {have.dtype}{list(have.shape)}, expected {want.dtype}{list(want.shape)}")
        if (worst := max(worst, error(have, want))) > tolerance:
            raise ValueError(f"{key} is off by {worst:.1e}, more than {tolerance:.0e}")
    return worst


def run_case(binary: str, folder: Path, form: str, suffix: str, flags: Sequence[str]) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch, "output.npz")
        command: list[str | Path] = [binary, "run", folder / FORMS[form], "--entry", entry(folder, form)]
        command += ["--input", folder / f"input{suffix}.npz", "--output", output, *flags]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=600)
        if done.returncode:
            raise ValueError(f"exit status {done.returncode}: {(done.stderr.splitlines() or [''])[0][:300]}")
        return compare(read(output), folder, suffix)


def check(binary: str, folders: Sequence[Path], only: str | None, flags: Sequence[str]) -> int:
    """A case is one input to one form of one model. A model that is not built fails."""
    passed = failed = 0
    for folder in folders:
        if not (folder / "model.json").exists():
            failed += 1
            print(f"FAIL {folder.name}: not built in {folder.parent}")
            continue
        suffixes = [suffix for suffix in ("", "2") if (folder / f"input{suffix}.npz").exists()]
        for form, suffix in [(f, s) for f in forms(folder) if only in (None, f) for s in suffixes]:
            case = f"{folder.name} {form} input{suffix}"
            try:
                print(f"ok   {case}: error {run_case(binary, folder, form, suffix, flags):.1e}", flush=True)
                passed += 1
            except Exception as problem:  # includes a missing or unreadable output file
                print(f"FAIL {case}: {problem}", flush=True)
                failed += 1
    print(f"{passed} passed, {failed} failed")
    return 0 if passed and not failed else 1


def main(definitions: Sequence[Callable[[Generator], Model]], default_dir: Path, about: str | None) -> int:
    models = {define.__name__: define for define in definitions}
    parser = argparse.ArgumentParser(description=about, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("command", choices=["build", "check", "ops"])
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: all of {', '.join(models)}")
    parser.add_argument("--dir", type=Path, default=default_dir, help="default: %(default)s")
    parser.add_argument("--bin", help="the chainrt executable to check")
    parser.add_argument("--form", choices=FORMS, help="check this form alone, for the models that have it")
    parser.add_argument("--run-args", default="", metavar="FLAGS", help="passed on to `run`, as in --run-args=-O0")
    args = parser.parse_intermixed_args()
    if unknown := [name for name in args.names if name not in models]:
        parser.error(f"no such model: {', '.join(unknown)}")
    folders = [args.dir / name for name in args.names or models]
    if args.command == "check":
        return check(args.bin or parser.error("check needs --bin"), folders, args.form, shlex.split(args.run_args))
    if args.command == "build":
        os.environ.update(TF_CPP_MIN_LOG_LEVEL="2", TF_ENABLE_ONEDNN_OPTS="0", KERAS_BACKEND="tensorflow")
        os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", TRANSFORMERS_VERBOSITY="error")
        logging.getLogger("tensorflow").addFilter(lambda record: record.levelno >= logging.ERROR)
        for folder in folders:
            build(models[folder.name], folder)
        return 0
    if missing := [folder.name for folder in folders if not (folder / "model.json").exists()]:
        parser.error(f"not built in {args.dir}: {', '.join(missing)}")
    used = {folder.name: Counter(facts(folder)["ops"]) for folder in folders}
    for name, ops in {**used, "all": sum(used.values(), Counter())}.items():
        print(f"{name} ({ops.total()} ops of {len(ops)} kinds): {' '.join(sorted(ops))}")
    return 0


def start() -> int:
    return main(MODELS, DEFAULT_DIR, __doc__)
