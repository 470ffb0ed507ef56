"""Models that go on learning when they are called."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf
import tf_keras

from .workshop import Call, Export, Tensors, Workshop, signature, signature_def, spec, tensorflow1, v1


def lessons(shop: Workshop, width: int, train: str, predict: str) -> list[Call]:
    def lesson() -> Call:
        return train, {"x": shop.normal(16, width), "labels": shop.rng.integers(0, 3, 16)}

    probe = (predict, {"x": shop.normal(2, width)})
    return [lesson(), probe, lesson(), lesson(), probe, (predict, {"x": shop.normal(0, width)})]


def trainer(shop: Workshop) -> Export:
    """Signatures that train, with Adam and batch norm, and predict."""
    layers, width = tf_keras.layers, shop.size(5, 512)
    stack = [layers.Dense(width, use_bias=False), layers.BatchNormalization(momentum=0.5), layers.Activation("tanh")]
    net = shop.perturb(tf_keras.Sequential([tf_keras.Input((width,)), *stack, layers.Dense(3)]))
    optimizer = tf_keras.optimizers.Adam(0.01, epsilon=1e-3, global_clipnorm=1.0, jit_compile=False)
    optimizer.build(net.trainable_variables)

    def train(x: Any, labels: Any) -> Tensors:
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, net(x, training=True)))
        optimizer.minimize(loss, net.trainable_variables, tape)
        return {"loss": loss, "step": optimizer.iterations + 0}

    rows = spec("x", None, width)
    predict = signature(lambda x: {"logits": net(x)}, rows)
    state = [net.variables, optimizer]
    shop.save(state, train=signature(train, rows, spec("labels", None, dtype=tf.int64)), predict=predict)
    return Export(lessons(shop, width, "train", "predict"), keeps_state=True)


def tagged_trainer(shop: Workshop) -> Export:
    """Two graphs with different tags. The one for training updates reference variables, one of them in a branch."""
    width = shop.size(5, 512)
    with tensorflow1() as session:
        x, labels = v1.placeholder(tf.float32, [None, width]), v1.placeholder(tf.int64, [None])
        hidden = tf.nn.relu(x @ v1.get_variable("first", [width, width]))
        logits = hidden @ v1.get_variable("second", [width, 3]) + v1.get_variable("bias", [3])
        loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
        worst = v1.get_variable("worst", initializer=0.0, trainable=False)
        record = tf.cond(loss > worst, lambda: v1.assign(worst, loss), lambda: worst * 1)
        step = v1.train.get_or_create_global_step()
        with tf.control_dependencies([v1.train.AdamOptimizer(0.01, epsilon=1e-3).minimize(loss, step)]):
            report = {"loss": tf.identity(loss), "step": tf.identity(step), "worst": tf.identity(record)}
        session.run(v1.global_variables_initializer())
        builder = v1.saved_model.Builder(shop.path)
        serving = {"predict": signature_def({"x": x}, {"classes": tf.argmax(logits, 1)})}
        builder.add_meta_graph_and_variables(session, ["serve"], serving)
        training = {"train": signature_def({"x": x, "labels": labels}, report)}
        builder.add_meta_graph(["train", "cpu"], training | {"predict": signature_def({"x": x}, {"logits": logits})})
        builder.save()
    return Export(lessons(shop, width, "train", "predict"), tags=["train", "cpu"], keeps_state=True)


def gaussian_process(shop: Workshop) -> Export:
    """Fits by linear algebra in f64, and keeps what it found for another signature."""
    count = shop.size(6, 400)
    points, factor, weights = (tf.Variable(np.eye(count, columns)) for columns in (3, count, 1))

    def covariance(a: Any, b: Any) -> Any:
        return tf.exp(-tf.reduce_sum(tf.math.squared_difference(a[:, None], b), -1) / 2)

    def fit(x: Any, y: Any) -> Tensors:
        gram = covariance(x, x) + 0.1 * tf.eye(count, dtype=tf.float64)
        points.assign(x)
        weights.assign(tf.linalg.cholesky_solve(factor.assign(tf.linalg.cholesky(gram)), y))
        left_out = tf.linalg.solve(gram, y)[:, 0] / tf.linalg.diag_part(tf.linalg.inv(gram))
        return {"log_determinant": tf.linalg.slogdet(gram)[1], "left_out": left_out}

    def predict(x: Any) -> Tensors:
        across = covariance(points, x)
        explained = tf.reduce_sum(tf.linalg.triangular_solve(factor, across) ** 2, 0)
        return {"mean": tf.matmul(across, weights, transpose_a=True), "variance": 1 - explained}

    fitting = signature(fit, spec("x", count, 3, dtype=tf.float64), spec("y", count, 1, dtype=tf.float64))
    shop.save([points, factor, weights], fit=fitting, predict=signature(predict, spec("x", None, 3, dtype=tf.float64)))
    draw = shop.rng.standard_normal
    calls = [
        ("fit", {"x": draw((count, 3)), "y": draw((count, 1))}),
        *(("predict", {"x": draw((n, 3))}) for n in (4, 0)),
    ]
    return Export(calls, keeps_state=True)


MODELS = [trainer, tagged_trainer, gaussian_process]
