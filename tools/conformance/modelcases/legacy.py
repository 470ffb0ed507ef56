"""Graphs of TensorFlow 1."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf
from tf_keras.src.layers.rnn import legacy_cells

from .workshop import WORDS, Arrays, Export, Workshop, batches, signature_def, strings, tensorflow1, v1


def wide_and_deep(shop: Workshop) -> Export:
    """As an Estimator exports it: feature columns over `tf.Example`, partitioned variables, a legacy init op."""
    vocabulary, buckets, width = shop.folder / "cities.txt", shop.size(30, 100_000), shop.size(3, 64)
    vocabulary.write_text("\n".join(WORDS[:12]) + "\n")
    columns = v1.feature_column
    age = columns.numeric_column("age", default_value=0.5)
    decade = columns.bucketized_column(age, [-1, 0, 1])
    city = columns.categorical_column_with_vocabulary_file("city", str(vocabulary), 12, num_oov_buckets=2)
    plan = columns.categorical_column_with_vocabulary_list("plan", [7, 2, 5])
    tags = columns.categorical_column_with_hash_bucket("tags", buckets)
    weighted = columns.weighted_categorical_column(tags, "strengths")
    wide = [decade, city, weighted, columns.crossed_column([decade, city, "tags"], buckets)]
    deep = [age, columns.indicator_column(plan), columns.embedding_column(city, width)]
    deep.append(columns.embedding_column(weighted, width, "sqrtn", max_norm=1.0))
    with tensorflow1() as session:
        examples = v1.placeholder(tf.string, [None], "input_example_tensor")
        features = tf.io.parse_example(examples, columns.make_parse_example_spec(wide + deep))
        with v1.variable_scope("net", partitioner=v1.fixed_size_partitioner(3)):
            hidden = tf.nn.relu(columns.input_layer(features, deep))
            logits = columns.linear_model(features, wide, 3) + hidden @ v1.get_variable("top", [hidden.shape[1], 3])
        # The linear model would start at zero.
        session.run([v1.assign(v, shop.normal(*v.shape) / 2) for v in v1.global_variables()])
        names = tf.tile([["low", "middle", "high"]], [tf.shape(logits)[0], 1])
        signatures = {
            "serving_default": v1.saved_model.classification_signature_def(examples, names, tf.nn.softmax(logits)),
            "regression": v1.saved_model.regression_signature_def(examples, logits[:, :1]),
        }
        builder, assets = v1.saved_model.Builder(shop.path), v1.get_collection(v1.GraphKeys.ASSET_FILEPATHS)
        v1.add_to_collection("legacy_init_op", v1.tables_initializer())
        builder.add_meta_graph_and_variables(session, ["serve"], signatures, assets, strip_default_attrs=True)
        builder.save()
    vocabulary.unlink()

    def example(row: int) -> bytes:
        message, count = tf.train.Example(), row % 3 + 1
        feature = message.features.feature
        feature["city"].bytes_list.value.append(shop.rng.choice(WORDS[:16]).encode())
        feature["plan"].int64_list.value.extend(shop.rng.integers(1, 8, 2))
        if row != 1:
            feature["age"].float_list.value.extend(shop.normal(1))
            feature["tags"].bytes_list.value.extend(word.encode() for word in shop.rng.choice(WORDS, count))
            feature["strengths"].float_list.value.extend(shop.rng.uniform(0.5, 2, count))
        return bytes(message.SerializeToString(deterministic=True))

    def feed(batch: int) -> Arrays:
        return {"inputs": strings([example(row) for row in range(batch)])}

    return Export([*batches(feed, empty=False), ("regression", feed(shop.size(4, 256)))])


def dynamic_rnn(shop: Workshop) -> Export:
    """Frames and tensor arrays: `dynamic_rnn` both ways, then loops and conditions inside each other."""
    width = shop.size(3, 256)
    with tensorflow1() as session:
        series, lengths = v1.placeholder(tf.float32, [None, None, width]), v1.placeholder(tf.int32, [None])
        refine = v1.placeholder(tf.bool, [])
        cells = legacy_cells.LSTMCell(width, use_peepholes=True), legacy_cells.GRUCell(width)
        outputs, (_, state) = v1.nn.bidirectional_dynamic_rnn(*cells, series, lengths, dtype=tf.float32)
        mixer = v1.get_variable("mixer", [width, width])
        gain = v1.get_variable("gain", [width], use_resource=True)

        def halve(x: Any) -> Any:
            return tf.while_loop(lambda y: tf.reduce_sum(tf.abs(y)) > 0.7, lambda y: [y / 2], [x])[0]

        def step(n: Any, x: Any) -> tuple[Any, Any]:
            def odd() -> Any:
                with tf.control_dependencies([tf.Assert(n > 0, [n])]):
                    return tf.cond(n > 2, lambda: halve(x + gain), lambda: x * gain)

            return n + 1, tf.cond(tf.equal(n % 2, 0), lambda: tf.tanh(x @ mixer), odd)

        refined = tf.cond(refine, lambda: tf.while_loop(lambda n, _: n < 5, step, (0, state))[1], lambda: -state)
        choices = [(lengths[0] < 3, lambda: refined + 1), (lengths[0] > 4, lambda: refined * 2)]
        chosen = v1.case(choices, lambda: refined, exclusive=True)
        inputs = {"series": series, "lengths": lengths, "refine": refine}
        results = {"outputs": tf.concat(outputs, 2), "chosen": chosen}
        shop.save_session(session, {"serving_default": signature_def(inputs, results)})

    def feed(batch: int) -> Arrays:
        steps = shop.size(5, 100)
        lengths = np.array([steps - 3 * (batch == 1), *shop.rng.integers(1, steps, batch - 1)], np.int32)
        return {"series": shop.normal(batch, steps, width), "lengths": lengths, "refine": np.array(batch > 1)}

    return Export(batches(feed, empty=False))


def sparse_lookup(shop: Workshop) -> Export:
    """A `saved_model.pbtxt` whose signature takes and gives sparse tensors, with a main op that sets a variable."""
    columns, width = shop.size(9, 100_000), shop.size(3, 64)
    with tensorflow1() as session:
        counts = v1.sparse_placeholder(tf.float32, [None, columns])
        table = v1.get_variable("table", [columns, width])
        scale = v1.get_variable("scale", initializer=2.5, collections=[v1.GraphKeys.LOCAL_VARIABLES])
        results = {
            "projected": tf.sparse.sparse_dense_matmul(counts, table) * scale,
            "large": tf.sparse.retain(counts, counts.values > 0),
        }
        signatures = {"serving_default": signature_def({"counts": counts}, results)}
        shop.save_session(session, signatures, as_text=True, main_op=v1.local_variables_initializer())

    def feed(batch: int) -> Arrays:
        indices = np.argwhere(shop.rng.random((batch, columns)) < shop.size(4, 100) / columns)
        shape = np.array([batch, columns])
        return {"counts.indices": indices, "counts.values": shop.normal(len(indices)), "counts.dense_shape": shape}

    return Export(batches(feed))


MODELS = [wide_and_deep, dynamic_rnn, sparse_lookup]
