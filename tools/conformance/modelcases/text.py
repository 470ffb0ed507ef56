"""Models that take strings, or ragged tensors."""

from __future__ import annotations

from typing import Any

import keras
import numpy as np
import tensorflow as tf
import tf_keras

from .workshop import WORDS, Arrays, Export, Tensors, Workshop, batches, signature, spec, strings


def text_vectorization(shop: Workshop) -> Export:
    """Keras 2's adapted layers: token ids, and TF-IDF over bigrams."""
    layers, corpus = tf_keras.layers, [line.decode() for line in shop.sentences(shop.size(8, 500))]
    ids = layers.TextVectorization(output_sequence_length=shop.size(6, 64))
    counts = layers.TextVectorization(shop.size(30, 1000), ngrams=2, output_mode="tf_idf")
    ids.adapt(corpus)
    counts.adapt(corpus)
    text = tf_keras.Input((), dtype=tf.string, name="text")
    embedded = layers.Embedding(ids.vocabulary_size(), shop.size(4, 128), mask_zero=True)(ids(text))
    features = layers.concatenate([layers.GlobalAveragePooling1D()(embedded), counts(text)])
    tf_keras.Model(text, layers.Dense(3, bias_initializer="normal", name="topics")(features)).save(shop.path)
    return Export(batches(lambda batch: {"text": shop.sentences(batch)}))


def tabular_keras3(shop: Workshop) -> Export:
    """Keras 3's preprocessing layers, whose tables `export` has to find."""
    layers = keras.layers
    word, age = keras.Input((1,), dtype="string", name="word"), keras.Input((1,), name="age")
    decade = layers.Discretization([-1.0, 0.0, 0.5])(age)
    features = [
        layers.StringLookup(vocabulary=WORDS[:20], num_oov_indices=2, output_mode="one_hot")(word),
        layers.IntegerLookup(vocabulary=[3, 1], output_mode="multi_hot")(decade),
        layers.CategoryEncoding(7, "count")(layers.Hashing(7, salt=3)(word)),
        layers.HashedCrossing(shop.size(9, 5000), output_mode="one_hot")((word, decade)),
        layers.Normalization(mean=0.3, variance=2.0)(age),
    ]
    joined = layers.concatenate([keras.ops.cast(feature, "float32") for feature in features])
    net = keras.Model({"word": word, "age": age}, {"risk": layers.Dense(2)(layers.Dense(8, "elu")(joined))})
    shop.perturb(net).export(shop.path, verbose=False)

    def feed(batch: int) -> Arrays:
        words = strings([word.encode() for word in shop.rng.choice(WORDS, batch)])
        return {"word": words.reshape(batch, 1), "age": shop.normal(batch, 1)}

    return Export(batches(feed))


def string_mapper(shop: Workshop) -> Export:
    """`map_fn` over strings, with a condition, a table from an asset, and a ragged result."""
    vocabulary = shop.folder / "words.txt"
    vocabulary.write_text("\n".join(WORDS[:25]) + "\n")
    index = tf.lookup.TextFileIndex
    source = tf.lookup.TextFileInitializer(str(vocabulary), tf.string, index.WHOLE_LINE, tf.int64, index.LINE_NUMBER)
    table, weights = tf.lookup.StaticVocabularyTable(source, 3), shop.weight(28, shop.size(3, 300))

    def summarize(line: Any) -> tuple[Any, Any]:
        words = tf.strings.split(tf.strings.regex_replace(tf.strings.lower(line, "utf-8"), r"[[:punct:]]", ""))
        initials = tf.strings.reduce_join(tf.strings.substr(words, 0, 1, "UTF8_CHAR"), separator=".")
        title = tf.cond(tf.size(words) > 4, lambda: initials, lambda: words[0] + tf.as_string(tf.size(words)))
        return title, tf.reduce_mean(tf.gather(weights, table.lookup(words)), 0)

    def run(lines: Any) -> Tensors:
        results = (spec("title", dtype=tf.string), spec("vector", weights.shape[1]))
        titles, vectors = tf.map_fn(summarize, lines, fn_output_signature=results)
        rows = tf.RaggedTensorSpec([None], tf.int32, 0)
        letters = tf.map_fn(lambda title: tf.strings.unicode_decode(title, "UTF-8"), titles, fn_output_signature=rows)
        return {"titles": titles, "vectors": vectors, "letters": letters.to_tensor(-1)}

    shop.save([table, weights], serving_default=signature(run, spec("lines", None, dtype=tf.string)))
    vocabulary.unlink()
    return Export(batches(lambda batch: {"lines": shop.sentences(batch)}))


def ragged_bags(shop: Workshop) -> Export:
    """A ragged input, which a signature takes in pieces, and an embedding cut across the shards of a checkpoint."""
    rows, width = shop.size(60, 500_000), shop.size(4, 64)
    table = shop.weight(rows, width)

    def pool(ids: Any) -> Tensors:
        vectors = tf.gather(table, ids)
        return {"sum": tf.reduce_sum(vectors, 1), "firsts": vectors[:, :2].to_tensor(), "lengths": ids.row_lengths()}

    def feed(batch: int) -> Arrays:
        splits = np.cumsum([0, *shop.rng.integers(0, shop.size(5, 200), batch)])
        return {"ids": shop.rng.integers(0, rows, splits[-1]), "ids_1": splits}

    policy = tf.train.experimental.MaxShardSizePolicy(rows * width * 3 // 2)
    function = signature(pool, tf.RaggedTensorSpec([None, None], tf.int64))
    shop.save(table, tf.saved_model.SaveOptions(experimental_sharding_callback=policy), serving_default=function)
    return Export(batches(feed))


def click_sequences(shop: Workshop) -> Export:
    """Fed by `tf.SequenceExample`."""
    table = shop.weight(50, shop.size(3, 128))

    def rank(sessions: Any) -> Tensors:
        context = {"user": tf.io.FixedLenFeature([], tf.string, "nobody")}
        steps = {"item": tf.io.FixedLenSequenceFeature([], tf.int64), "dwell": tf.io.VarLenFeature(tf.float32)}
        users, features, lengths = tf.io.parse_sequence_example(sessions, context, steps)
        dwell = tf.sparse.reduce_sum(features["dwell"], 2)
        taste = tf.einsum("bt,btd->bd", dwell, tf.gather(table, features["item"]))
        return {"taste": taste, "user": users["user"], "steps": lengths["item"]}

    def session() -> bytes:
        example = tf.train.SequenceExample()
        example.context.feature["user"].bytes_list.value.append(shop.rng.choice(WORDS).encode())
        lists = example.feature_lists.feature_list
        for _ in range(shop.rng.integers(1, shop.size(5, 200))):
            lists["item"].feature.add().int64_list.value.append(shop.rng.integers(1, 50))
            lists["dwell"].feature.add().float_list.value.extend(shop.normal(int(shop.rng.integers(1, 3))))
        return bytes(example.SerializeToString(deterministic=True))

    shop.save(table, serving_default=signature(rank, spec("sessions", None, dtype=tf.string)))
    return Export(batches(lambda batch: {"sessions": strings([session() for _ in range(batch)])}))


def labeller(shop: Workshop) -> Export:
    """Reads its labels from an asset at each call, and has a default argument. Two other signatures cannot run."""
    file = shop.folder / "labels.txt"
    file.write_text("\n".join(WORDS[:9]) + "\n")
    labels = tf.saved_model.Asset(str(file))
    two = tf.constant(2)

    def label(scores: Any, count: Any = two) -> Tensors:
        return {"labels": tf.gather(tf.strings.split(tf.io.read_file(labels)), tf.math.top_k(scores, count).indices)}

    shop.save(
        labels,
        serving_default=signature(label, spec("scores", None, 9), spec("count", dtype=tf.int32)),
        root=signature(lambda x: {"values": tf.linalg.sqrtm(x)}, spec("x", 2, 2)),
        read=signature(lambda name: {"text": tf.io.read_file(name)}, spec("name", dtype=tf.string)),
    )
    file.unlink()
    scores = shop.normal(3, 9)
    calls: list[Arrays] = [{"scores": scores}, {"scores": scores, "count": np.array(4, np.int32)}]
    return Export([("serving_default", inputs) for inputs in calls])


MODELS = [text_vectorization, tabular_keras3, string_mapper, ragged_bags, click_sequences, labeller]
