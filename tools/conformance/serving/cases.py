"""What each request must give, by TensorFlow Serving's documents and source."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import grpc
import tensorflow as tf
from google.protobuf import json_format, wrappers_pb2
from tensorflow.core.protobuf import saved_model_pb2
from tensorflow_serving.apis import (
    classification_pb2,
    get_model_metadata_pb2,
    get_model_status_pb2,
    inference_pb2,
    model_management_pb2,
    predict_pb2,
    regression_pb2,
)

from conformance.serving.client import HERE, Client
from conformance.serving.exports import CLASSIFY, PREDICT, REGRESS

CONFIG = f"""# As people write it: both kinds of quote, commas, and colons before braces.
model_config_list: {{
  config: {{ name: "half", base_path: "{HERE}/models/half", model_platform: "tensorflow",
            model_version_policy {{ all {{}} }} }},
  config {{ name: 'modern' base_path: '{HERE}/models/modern' model_type: TENSORFLOW }}
  config {{ name: "gated" base_path: "{HERE}/models/gated" model_platform: "tensorflow" }}
}}
"""


def same(got: Any, wanted: Any) -> None:
    assert got == wanted, f"got {got!r}, but wanted {wanted!r}"


def refused(code: str, call: Callable[..., Any], *arguments: Any, **options: Any) -> None:
    try:
        call(*arguments, **options)
    except grpc.RpcError as error:
        same(error.code().name, code)
    else:
        raise AssertionError(f"{arguments} was not refused")


def spec(name: str, signature: str = "", version: int | None = None, label: str | None = None) -> dict[str, Any]:
    chosen = None if version is None else {"value": version}
    return {"name": name, "signature_name": signature, "version": chosen, "version_label": label}


def ask(
    client: Client, model: dict[str, Any], inputs: dict[str, Any], only: tuple[str, ...] = (), **options: Any
) -> Any:
    protos = {name: tf.make_tensor_proto(value) for name, value in inputs.items()}
    request = predict_pb2.PredictRequest(model_spec=model, inputs=protos, output_filter=only)
    return client.prediction.Predict(request, **options)


def values(response: Any) -> dict[str, Any]:
    return {name: tf.make_ndarray(proto).tolist() for name, proto in response.outputs.items()}


def example(**features: Any) -> dict[str, Any]:
    kinds = {float: "float_list", int: "int64_list", bytes: "bytes_list"}
    return {"features": {"feature": {name: {kinds[type(it)]: {"value": [it]}} for name, it in features.items()}}}


TWO_EXAMPLES = {"example_list": {"examples": [example(x=2.0, tag=b"a"), example(x=4.0, count=7)]}}


def predict(client: Client, _: Path) -> None:
    response = ask(client, spec("half"), {"x": [1.0, 2.0, 5.0]})
    same(values(response), {"y": [3.5, 4.0, 5.5]})
    same(response.model_spec, type(response.model_spec)(**spec("half", "serving_default", 2)))
    same(values(ask(client, spec("half", version=1), {"x": [[1.0]]})), {"y": [[2.5]]})
    same(values(ask(client, spec("half", "custom"), {"x": 0.0})), {"y": 3.0})
    for compression in (grpc.Compression.Gzip, grpc.Compression.Deflate):
        same(values(ask(client, spec("half"), {"x": [0.0] * 200}, compression=compression)), {"y": [3.0] * 200})
    for code, model, inputs in [
        ("INVALID_ARGUMENT", spec(""), {"x": 1.0}),
        ("NOT_FOUND", spec("absent"), {"x": 1.0}),
        ("NOT_FOUND", spec("half", version=3), {"x": 1.0}),
        ("INVALID_ARGUMENT", spec("half", label="stable"), {"x": 1.0}),
        ("FAILED_PRECONDITION", spec("half", "absent"), {"x": 1.0}),
        ("INVALID_ARGUMENT", spec("half"), {"x": 1}),
        ("INVALID_ARGUMENT", spec("half"), {"x": 1.0, "z": 1.0}),
        ("INVALID_ARGUMENT", spec("half"), {}),
    ]:
        refused(code, ask, client, model, inputs)
    refused("INVALID_ARGUMENT", client.prediction.Predict, predict_pb2.PredictRequest())


def defaults_and_filters(client: Client, _: Path) -> None:
    modern, short = spec("modern"), {"x": [1.0, 2.0]}
    same(values(ask(client, modern, {"x": [1.0] * 10})), {"scaled": [2.0] * 10, "tenth": 1.0, "size": 10})
    refused("INVALID_ARGUMENT", ask, client, modern, short)
    same(values(ask(client, modern, short, ("scaled",))), {"scaled": [2.0, 4.0]})
    same(values(ask(client, modern, short | {"factor": 3.0}, ("size", "scaled"))), {"scaled": [3.0, 6.0], "size": 2})
    for only in [("tenth",), ("absent",), ("size", "size")]:
        refused("INVALID_ARGUMENT", ask, client, modern, short, only)


def classes_of(result: Any) -> list[list[tuple[str, float]]]:
    return [[(it.label, it.score) for it in row.classes] for row in result.classifications]


def classify_and_regress(client: Client, _: Path) -> None:
    def classify(signature: str, given: dict[str, Any] = TWO_EXAMPLES) -> Any:
        request = classification_pb2.ClassificationRequest(model_spec=spec("half", signature), input=given)
        return classes_of(client.prediction.Classify(request).result)

    def regress(signature: str, given: dict[str, Any] = TWO_EXAMPLES) -> list[float]:
        response = client.prediction.Regress(
            regression_pb2.RegressionRequest(model_spec=spec("half", signature), input=given)
        )
        same((response.model_spec.version.value, response.model_spec.signature_name), (2, signature))
        return [it.value for it in response.result.regressions]

    same(classify("classify"), [[("a", 4.0), ("a!", 0.0)], [("none", 5.0), ("none!", 7.0)]])
    same(classify("classify_scores"), [[("", 4.0)], [("", 5.0)]])
    same(regress("regress"), [4.0, 5.0])
    same(regress("custom_regress"), [4.0, 5.0])
    with_context = {"example_list_with_context": {"context": example(x=8.0), "examples": [example(x=2.0), {}]}}
    same(regress("regress", with_context), [4.0, 7.0])
    for signature in ("absent", "serving_default", "classify", "regress_wide", "regress_floats"):
        refused("INVALID_ARGUMENT", regress, signature)
    refused("INVALID_ARGUMENT", classify, "regress")
    empty: list[Any] = [{}, {"example_list": {}}, {"example_list_with_context": {"context": example(x=1.0)}}]
    for nothing in empty:
        refused("INVALID_ARGUMENT", regress, "regress", nothing)


def multi_inference(client: Client, _: Path) -> None:
    def infer(*tasks: tuple[str, str, str]) -> Any:
        listed = [
            {"model_spec": spec(model, signature, 1), "method_name": method} for model, signature, method in tasks
        ]
        return client.prediction.MultiInference(inference_pb2.MultiInferenceRequest(tasks=listed, input=TWO_EXAMPLES))

    regress = ("half", "regress", REGRESS)
    first, second = infer(regress, ("half", "classify_scores", CLASSIFY)).results
    same([it.value for it in first.regression_result.regressions], [3.0, 4.0])
    same(classes_of(second.classification_result), [[("", 3.0)], [("", 4.0)]])
    same([it.model_spec.signature_name for it in (first, second)], ["regress", "classify_scores"])
    refused("INVALID_ARGUMENT", infer)
    refused("INVALID_ARGUMENT", infer, regress, regress)
    refused("INVALID_ARGUMENT", infer, regress, ("gated", "classify", CLASSIFY))
    refused("UNIMPLEMENTED", infer, ("half", "serving_default", PREDICT))


def metadata(client: Client, folder: Path) -> None:
    for name, version in [("half", "00002"), ("modern", "7")]:
        saved = saved_model_pb2.SavedModel.FromString(
            (folder / "models" / name / version / "saved_model.pb").read_bytes()
        )
        wanted = get_model_metadata_pb2.SignatureDefMap(signature_def=saved.meta_graphs[0].signature_def)
        request = get_model_metadata_pb2.GetModelMetadataRequest(
            model_spec=spec(name, "x"), metadata_field=["signature_def"]
        )
        response, got = client.prediction.GetModelMetadata(request), get_model_metadata_pb2.SignatureDefMap()
        assert response.metadata["signature_def"].Unpack(got)
        same((got, response.model_spec.signature_name), (wanted, ""))

        printed = client.rest(f"GET /v1/models/{name}/metadata")[1]["metadata"]["signature_def"]
        same(json_format.ParseDict(printed, type(wanted)()), wanted)
        options = {"preserving_proto_field_name": True, "always_print_fields_with_no_presence": True}
        for key, signature in json_format.MessageToDict(wanted, **options)["signature_def"].items():
            # A default's empty lists of handles, variants and 8-bit floats are not printed.
            same(printed["signature_def"][key] | {"defaults": {}}, signature | {"defaults": {}})
    refused("INVALID_ARGUMENT", client.prediction.GetModelMetadata, type(request)(model_spec=spec("half")))


def states(client: Client, model: dict[str, Any]) -> list[tuple[int, int, int]]:
    response = client.models.GetModelStatus(get_model_status_pb2.GetModelStatusRequest(model_spec=model))
    return [(it.version, it.state, it.status.error_code) for it in response.model_version_status]


AVAILABLE, END, INVALID_ARGUMENT = 30, 50, 3


def status_and_health(client: Client, _: Path) -> None:
    same(states(client, spec("half", label="ignored")), [(2, AVAILABLE, 0), (1, AVAILABLE, 0)])
    same(states(client, spec("gated")), [(2, END, INVALID_ARGUMENT), (1, AVAILABLE, 0)])
    same(states(client, spec("gated", version=2)), [(2, END, INVALID_ARGUMENT)])
    refused("NOT_FOUND", states, client, spec("gated", version=3))
    refused("NOT_FOUND", states, client, spec("absent"))
    failed = client.rest("GET /v1/models/gated/versions/2")[1]["model_version_status"][0]
    same((failed["version"], failed["state"], failed["status"]["error_code"]), ("2", "END", "INVALID_ARGUMENT"))
    assert "tf_serving_warmup_requests: in record 2" in failed["status"]["error_message"], failed

    # A request for the health is a name, and its answer a number, as these wrappers are.
    serializers = wrappers_pb2.StringValue.SerializeToString, wrappers_pb2.Int32Value.FromString
    check = client.channel.unary_unary("/grpc.health.v1.Health/Check", *serializers)
    for service in ("", "PredictionService", "ModelService"):
        same(check(wrappers_pb2.StringValue(value=service), compression=grpc.Compression.Gzip).value, 1)


def rest_predict(client: Client, _: Path) -> None:
    quick_start = {"instances": [1.0, 2.0, 5.0]}
    same(client.rest("POST /v1/models/half/versions/1:predict", quick_start), (200, {"predictions": [2.5, 3.0, 4.5]}))
    same(client.rest("POST /V1/Models/h%61lf/VERSIONS/1:predict", {"inputs": 0}), (200, {"outputs": 2.0}))
    same(client.rest("POST /v1/models/half:predict", {"inputs": {"x": 2, "id": "a"}}), (200, {"outputs": 4.0}))
    same(client.rest("POST /v1/models/half:predict", '{"inputs": [Inf, -Inf]}\0')[1], {"outputs": [1e999, -1e999]})
    same(client.rest("POST /v1/models/half:predict", quick_start, {"Content-Encoding": "gzip"})[0], 200)
    same(client.rest("POST /v1/models/modern:predict", {"inputs": {"x": [1] * 10, "facter": 3}})[0], 400)
    for status, line in [
        (404, "POST /v1/models/absent:predict"),
        (404, "POST /v1/models/half/versions/9:predict"),
        (400, "POST /v1/models/half/labels/absent:predict"),
        (400, "POST /v1/models/half:explain"),
        (400, "POST /v1/models/half"),
        (400, "GET /v1/models/half:predict"),
        (400, "GET /v1/models/half/"),
        (400, "GET /v1/models/half/versions/x"),
        (400, "GET /v1/models"),
        (400, "OPTIONS /v1/models/half"),
    ]:
        got, answer = client.rest(line, quick_start)
        same((got, list(answer)), (status, ["error"]))
    same(client.rest("OPTIONS /v1/models/half", None, {"Origin": "https://example.test"}), (200, ""))
    same(client.steps[-1]["allowed_origin"], None)


def rest_examples(client: Client, _: Path) -> None:
    def post(task: str, **body: Any) -> tuple[int, Any]:
        return client.rest(f"POST /v1/models/half:{task}", {"signature_name": task} | body)

    same(post("regress", examples=[{"x": 2.0}, {"x": [4e0], "unused": []}]), (200, {"results": [4.0, 5.0]}))
    examples = [{"count": True, "tag": {"b64": "Yg=="}}, {"x": 0.0}]
    wanted = [[["b", 4.0], ["b!", 1.0]], [["c", 3.0], ["c!", 0.0]]]
    same(post("classify", context={"x": 2.0, "tag": "c"}, examples=examples), (200, {"results": wanted}))
    for wrong in (2, None, [[1.0]], {"a": 1.0}, 2**63, [1, 2.5], ["a", 1.0]):
        same(post("regress", examples=[{"x": wrong}])[0], 400)
    bodies: list[dict[str, Any]] = [
        {},
        {"examples": []},
        {"examples": [1.0]},
        {"examples": [{"x": 1.0}], "context": []},
    ]
    for body in bodies:
        same(post("regress", **body)[0], 400)


def reload(client: Client, _: Path) -> None:
    def listed(name: str, folder: str, **more: Any) -> dict[str, Any]:
        return {"name": name, "base_path": f"{HERE}/models/{folder}", "model_platform": "tensorflow"} | more

    def send(*models: dict[str, Any]) -> None:
        request = model_management_pb2.ReloadConfigRequest(config={"model_config_list": {"config": models}})
        same(client.models.HandleReloadConfigRequest(request).status.error_code, 0)

    def stable() -> Any:
        response = ask(client, spec("half", label="stable"), {"x": 0.0})
        return values(response)["y"], response.model_spec.version.value

    both = {"model_version_policy": {"specific": {"versions": [1, 2]}}}
    send(listed("half", "half", version_labels={"stable": 1}, **both), listed("new", "modern"))
    same(stable(), (2.0, 1))
    same(states(client, spec("new")), [(7, AVAILABLE, 0)])
    same(states(client, spec("modern")), [(7, END, 0)])
    refused("NOT_FOUND", ask, client, spec("modern"), {"x": 0.0})
    for code, models in [
        ("FAILED_PRECONDITION", [listed("half", "half", version_labels={"stable": 3}, **both)]),
        ("FAILED_PRECONDITION", [listed("other", "half", version_labels={"stable": 2})]),
        ("INVALID_ARGUMENT", [listed("half", "half"), listed("half", "gated")]),
        ("INVALID_ARGUMENT", [listed("half", "half", base_path="models/half")]),
        ("INVALID_ARGUMENT", [listed("half", "half", base_path="gs://bucket/half")]),
        ("INVALID_ARGUMENT", [listed("half", "half", model_type=1)]),
        ("INVALID_ARGUMENT", [listed("half", "half", model_platform="")]),
        ("NOT_FOUND", [listed("half", "absent")]),
    ]:
        refused(code, send, *models)
    refused("INVALID_ARGUMENT", client.models.HandleReloadConfigRequest, model_management_pb2.ReloadConfigRequest())
    same(stable(), (2.0, 1))
    send(listed("half", "half", version_labels={"stable": 2}))
    same(stable(), (3.0, 2))
    same(client.rest("POST /v1/models/half/labels/stable:predict", {"inputs": 0}), (200, {"outputs": 3.0}))
    same(states(client, spec("half")), [(2, AVAILABLE, 0), (1, END, 0)])


def switches(client: Client, _: Path) -> None:
    response = ask(client, spec("default"), {"x": [2.0]})
    same((values(response), len(response.outputs["y"].tensor_content)), ({"y": [4.0]}, 4))
    refused("INTERNAL", ask, client, spec("default", "custom"), {"x": 1.0})
    request = regression_pb2.RegressionRequest(model_spec=spec("default", "custom_regress"), input=TWO_EXAMPLES)
    refused("INVALID_ARGUMENT", client.prediction.Regress, request)
    for line in ("GET /v1/models/default", "GET /v1/models/absent"):
        client.rest(line)
        same(client.steps[-1]["allowed_origin"], "*")


def their_models(client: Client, _: Path) -> None:
    """TensorFlow Serving's quick start, and the requests of its own tests, on one of its `half_plus_two` models."""
    same(
        client.rest("POST /v1/models/default:predict", {"instances": [1.0, 2.0, 5.0]})[1],
        {"predictions": [2.5, 3.0, 4.5]},
    )
    same(values(ask(client, spec("default"), {"x": [2.0]})), {"y": [3.0]})
    for task, results in [("regress", [3.0]), ("classify", [[["", 3.0]]])]:
        body = {"signature_name": f"{task}_x_to_y", "examples": [{"x": 2.0}]}
        same(client.rest(f"POST /v1/models/default:{task}", body), (200, {"results": results}))


Case = Callable[[Client, Path], None]
SWITCHES = [
    "rest_api_enable_cors_support=1",
    "enable_serialization_as_tensor_content=True",
    "enable_signature_method_name_check",
]
REQUESTS: list[Case] = [
    predict,
    defaults_and_filters,
    classify_and_regress,
    multi_inference,
    rest_predict,
    rest_examples,
]

# The flags of each server, and the cases that run on it in turn.
SERVERS: list[tuple[list[str], list[Case]]] = [
    (["--model_config_file=models.config"], [*REQUESTS, metadata, status_and_health, reload]),
    (["--model_config_file=models.config", "--enable_batching", "--assume-independent-rows"], REQUESTS),
    ([f"--model_base_path={HERE}/models/half", *(f"--{flag}" for flag in SWITCHES)], [switches]),
]
