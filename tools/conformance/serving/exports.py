"""The models that the cases ask. Their arithmetic is exact, so their answers are the same on every processor."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import tensorflow as tf
from tensorflow_serving.apis import prediction_log_pb2

v1 = tf.compat.v1
PREDICT, CLASSIFY, REGRESS = (f"tensorflow/serving/{name}" for name in ("predict", "classify", "regress"))


def half_plus(folder: Path, offset: float) -> None:
    """`y = x / 2 + offset`, with a signature for each kind of request, as TensorFlow 1 saves one."""
    with tf.Graph().as_default(), v1.Session() as session:
        bias = v1.Variable(offset, name="bias")
        examples = v1.placeholder(tf.string, name="tf_example")
        specs = {"x": tf.io.FixedLenFeature([1], tf.float32), "tag": tf.io.FixedLenFeature([1], tf.string, "none")}
        features = tf.io.parse_example(examples, specs | {"count": tf.io.FixedLenFeature([1], tf.int64, 0)})
        x = tf.identity(features["x"], name="x")
        y = tf.add(x * 0.5, bias, name="y")
        scores = tf.concat([y, tf.cast(features["count"], tf.float32)], 1)
        classes = tf.concat([features["tag"], features["tag"] + "!"], 1)
        session.run(bias.initializer)

        def signature(inputs: dict[str, Any], outputs: dict[str, Any], method: str) -> Any:
            infos = (
                {key: v1.saved_model.build_tensor_info(it) for key, it in part.items()} for part in (inputs, outputs)
            )
            return v1.saved_model.build_signature_def(*infos, method)

        signatures = {
            "serving_default": signature({"x": x}, {"y": y}, PREDICT),
            "regress": signature({"inputs": examples}, {"outputs": y}, REGRESS),
            "regress_wide": signature({"inputs": examples}, {"outputs": scores}, REGRESS),
            "regress_floats": signature({"inputs": x}, {"outputs": y}, REGRESS),
            "classify": signature({"inputs": examples}, {"classes": classes, "scores": scores}, CLASSIFY),
            "classify_scores": signature({"inputs": examples}, {"scores": y}, CLASSIFY),
            "custom": signature({"x": x}, {"y": y}, "my/method"),
            "custom_regress": signature({"inputs": examples}, {"outputs": y}, "my/method"),
        }
        builder = v1.saved_model.Builder(str(folder))
        builder.add_meta_graph_and_variables(session, ["serve"], signatures)
        builder.save()


def modern(folder: Path) -> None:
    """A default, an output that can fail by itself, and a ragged result, as TensorFlow 2 saves them."""
    two = tf.constant(2.0)

    def scale(x: Any, factor: Any = two) -> dict[str, Any]:
        return {"scaled": x * factor, "tenth": tf.gather(x, 9), "size": tf.size(x)}

    def split(text: Any) -> dict[str, Any]:
        return {"words": tf.strings.split(text)}

    module = tf.Module()
    module.scale = tf.function(scale, input_signature=[tf.TensorSpec([None]), tf.TensorSpec([])])
    module.split = tf.function(split, input_signature=[tf.TensorSpec([None], tf.string)])
    tf.saved_model.save(module, str(folder), {"serving_default": module.scale, "split": module.split})


def write_warm_up(folder: Path, logs: list[dict[str, Any]]) -> None:
    (folder / "assets.extra").mkdir()
    with tf.io.TFRecordWriter(str(folder / "assets.extra" / "tf_serving_warmup_requests")) as writer:
        for log in logs:
            writer.write(prediction_log_pb2.PredictionLog(**log).SerializeToString())


def export_all(models: Path) -> None:
    for path, offset in [("half/1", 2.0), ("half/00002", 3.0), ("gated/1", 2.0), ("gated/2", 3.0)]:
        half_plus(models / path, offset)
    modern(models / "modern" / "7")

    examples = {"example_list": {"examples": [{"features": {"feature": {"x": {"float_list": {"value": [1.0]}}}}}]}}
    predict = {"model_spec": {"name": "another"}, "inputs": {"x": tf.make_tensor_proto([[1.0]])}}
    task = {"model_spec": {"signature_name": "regress"}, "method_name": REGRESS}
    good: list[dict[str, Any]] = [
        {"predict_log": {"request": predict}},
        {"classify_log": {"request": {"model_spec": {"signature_name": "classify"}, "input": examples}}},
        {"regress_log": {"request": {"model_spec": {"signature_name": "regress"}, "input": examples}}},
        {"multi_inference_log": {"request": {"tasks": [task], "input": examples}}},
        {},
    ]
    write_warm_up(models / "half" / "00002", good)
    without_x = {"model_spec": {"signature_name": "regress"}, "input": {"example_list": {"examples": [{}]}}}
    write_warm_up(models / "gated" / "2", [good[0], {"regress_log": {"request": without_x}}])
