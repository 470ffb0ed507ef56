"""Tries the RPC ops and `chainrt serve` against TensorFlow's own clients and server, all on 127.0.0.1.

serving.py check      TensorFlow's RPC client calls ours, ours calls TensorFlow's server, and Serving's stubs call it
serving.py bench      requests per second on tiny_mlp, beside TensorFlow's RPC server
serving.py batching   32 callers of minilm, with batching and without
serving.py soak       100,000 requests through nginx, across reloads and restarts; it needs nginx and prometheus on PATH

It needs tools/requirements-race.txt, `zoo.py build tiny_mlp minilm`, and `cargo build --release --bins --example load`.
"""

from __future__ import annotations

import argparse
import json
import statistics
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import grpc
import numpy as np
import tensorflow as tf
from tensorflow_serving.apis import get_model_metadata_pb2, predict_pb2, prediction_service_pb2_grpc

from benchmarks import replicas, zoo
from benchmarks.processes import free_port

SCRIPT = Path(__file__).parents[1] / "serving.py"
EXAMPLE = Path(__file__).parents[2] / "examples" / "parameter_server"
PATIENCE_MS = 60_000
rpc = tf.distribute.experimental.rpc


@contextmanager
def running(command: list[Any], port: int) -> Iterator[subprocess.Popen[bytes]]:
    process = subprocess.Popen([str(part) for part in command], stderr=subprocess.DEVNULL)
    try:
        with grpc.insecure_channel(f"127.0.0.1:{port}") as channel:
            grpc.channel_ready_future(channel).result(timeout=PATIENCE_MS / 1000)
        yield process
    finally:
        process.kill()
        process.wait()


@contextmanager
def served(binary: Path, model: Path, *flags: str) -> Iterator[tuple[int, int, int]]:
    """The two ports, and the process."""
    port, rest = free_port(), free_port()
    command = [
        binary,
        "serve",
        f"--model_base_path={model}",
        "--model_name=m",
        f"--port={port}",
        f"--rest_api_port={rest}",
    ]
    with running([*command, *flags], port) as process:
        yield port, rest, process.pid


def client_of(port: int) -> Any:
    return rpc.Client.create("grpc", f"127.0.0.1:{port}", timeout_in_ms=PATIENCE_MS)


def their_client_calls_our_ops(binary: Path) -> None:
    port = free_port()
    command = [
        binary,
        "run",
        EXAMPLE / "server.mlir",
        "--allow-network",
        "--stay",
        "--input",
        f"address=127.0.0.1:{port}",
    ]
    with running(command, port):
        client = client_of(port)
        assert client.push(tf.constant([[1.5], [-2.0]])).is_ok()
        np.testing.assert_array_equal(client.pull().get_value(), [[-1.5], [2.0]])
        code, message = client.call("zzz", []).get_error()
        assert code == 3 and message.numpy().startswith(b"zzz is not registered."), (code, message)
        assert client.push(tf.constant([1.0])).get_error()[0] == 3


def our_ops_call_their_server(binary: Path) -> None:
    address, weights = f"127.0.0.1:{free_port()}", tf.Variable(tf.zeros([2, 1]))

    @tf.function(input_signature=[tf.TensorSpec([2, 1])])  # type: ignore[untyped-decorator, unused-ignore]
    def push(step: Any) -> None:
        weights.assign_sub(step)

    server = rpc.Server.create("grpc", address)
    server.register("pull", tf.function(lambda: weights.read_value(), input_signature=[]))
    server.register("push", push)
    server.start()
    inputs = [f"--input={it}" for it in (f"address={address}", "x=[[1,0],[0,1]]", "y=[[2],[-3]]")]
    subprocess.run([binary, "run", EXAMPLE / "worker.mlir", "--allow-network", *inputs], check=True, timeout=120)
    np.testing.assert_allclose(weights.numpy(), [[2], [-3]], atol=1e-4)


def their_stubs_call_serve(binary: Path, folder: Path, *flags: str) -> None:
    model, inputs = tf.saved_model.load(str(folder / "saved_model")), dict(np.load(folder / "input.npz"))
    signature = model.signatures["serving_default"]
    expected = {name: value.numpy() for name, value in signature(**inputs).items()}

    def compare(outputs: dict[str, Any]) -> None:
        assert outputs.keys() == expected.keys()
        for name, value in expected.items():
            np.testing.assert_allclose(outputs[name], value, atol=1e-4 * np.abs(value).max())

    with served(binary, folder / "saved_model", *flags) as (port, rest, _):
        stub = prediction_service_pb2_grpc.PredictionServiceStub(grpc.insecure_channel(f"127.0.0.1:{port}"))
        protos = {name: tf.make_tensor_proto(value) for name, value in inputs.items()}
        response = stub.Predict(predict_pb2.PredictRequest(model_spec={"name": "m"}, inputs=protos), timeout=60)
        outputs = {name: tf.make_ndarray(proto) for name, proto in response.outputs.items()}
        compare(outputs)

        request = get_model_metadata_pb2.GetModelMetadataRequest(
            model_spec={"name": "m"}, metadata_field=["signature_def"]
        )
        signatures = get_model_metadata_pb2.SignatureDefMap()
        assert stub.GetModelMetadata(request, timeout=60).metadata["signature_def"].Unpack(signatures)
        described = signatures.signature_def["serving_default"].inputs
        for name, spec in signature.structured_input_signature[1].items():
            assert (described[name].dtype, tf.TensorShape(described[name].tensor_shape)) == (spec.dtype, spec.shape)

        client = client_of(port)
        results = client.serving_default(*(tf.constant(inputs[name]) for name in sorted(inputs))).get_value()
        compare(dict(zip(sorted(expected), tf.nest.flatten(results), strict=True)))

        body = json.dumps({"inputs": {name: value.tolist() for name, value in inputs.items()}}).encode()
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        answer = json.load(direct.open(f"http://127.0.0.1:{rest}/v1/models/m:predict", body, timeout=60))["outputs"]
        for name, value in outputs.items():
            np.testing.assert_array_equal(np.array(answer[name] if len(outputs) > 1 else answer, value.dtype), value)


def check(binary: Path, models: Path) -> None:
    their_client_calls_our_ops(binary)
    our_ops_call_their_server(binary)
    for name in ("tiny_mlp", "minilm"):
        for flags in ([], ["--assume-independent-rows"]):
            their_stubs_call_serve(binary, models / name, *flags)
    print("all three directions agree with TensorFlow")


def load(binary: Path, port: int, connections: int, callers: int, requests: int) -> list[str]:
    tool = binary.parent / "examples" / "load"
    return [str(it) for it in (tool, port, "serving_default", 16, connections, callers, requests)]


def tensorflow_server(model: Path, port: int) -> None:
    loaded, server = tf.saved_model.load(str(model)), rpc.Server.create("grpc", f"127.0.0.1:{port}")
    function = loaded.signatures["serving_default"]
    server.register(
        "serving_default", tf.function(lambda x: function(x=x), input_signature=[tf.TensorSpec([None, 16])])
    )
    server.start()
    time.sleep(3600)


def bench(binary: Path, models: Path) -> None:
    model, theirs = models / "tiny_mlp" / "saved_model", free_port()
    peer = [sys.executable, SCRIPT, "tensorflow-server", "--dir", models, "--port", theirs]
    with served(binary, model) as (ours, _, _), running(peer, theirs):
        print("| callers | connections | server | requests/s | p50, ms | p99, ms |\n" + "| --- " * 6 + "|")
        for callers, connections in [(1, 1), (64, 64), (64, 4), (64, 1)]:
            rounds: dict[str, list[dict[str, float]]] = {"chainrt": [], "TensorFlow": []}
            for name, port in [("chainrt", ours), ("TensorFlow", theirs)] * 3:
                command = load(binary, port, connections, callers, 10_000)
                rounds[name].append(json.loads(subprocess.check_output(command, stderr=subprocess.DEVNULL)))
            for name, results in rounds.items():
                assert not any(result["lost"] for result in results), results
                rate, p50, p99 = (
                    statistics.median(it[key] for it in results) for key in ("per_second", "p50_ms", "p99_ms")
                )
                print(f"| {callers} | {connections} | {name} | {rate:,.0f} | {p50:.2f} | {p99:.2f} |")


def batching(binary: Path, models: Path) -> None:
    folder, callers = models / "minilm", 32
    whole = dict(np.load(folder / "input.npz"))
    print("| tokens | unbatched, requests/s | batched, requests/s | largest difference |\n" + "| --- " * 4 + "|")
    with (
        served(binary, folder / "saved_model") as alone,
        served(binary, folder / "saved_model", "--enable_batching") as joined,
    ):
        for tokens in (16, 32, 128):
            # Each caller has a text of its own, so that a row which went to another would show.
            text = {name: value[:1, :tokens] for name, value in whole.items()}
            texts = [text | {"input_ids": text["input_ids"] + caller} for caller in range(callers)]
            rates: list[list[float]] = [[], []]
            answers: list[Any] = [None, None]
            each = max(4, 512 // tokens)
            for index, (port, _, _) in [*enumerate([alone, joined])] * 5:
                stub = prediction_service_pb2_grpc.PredictionServiceStub(grpc.insecure_channel(f"127.0.0.1:{port}"))
                start = time.perf_counter()
                with ThreadPoolExecutor(callers) as pool:
                    answers[index] = list(pool.map(partial(last_answer, stub, each), texts))
                rates[index].append(callers * each / (time.perf_counter() - start))
            values = [
                np.concatenate([it.outputs[name].float_val for it in side for name in sorted(it.outputs)])
                for side in answers
            ]
            medians = " | ".join(f"{statistics.median(side):.0f}" for side in rates)
            print(f"| {tokens} | {medians} | {np.abs(values[0] - values[1]).max():.1g} |")


def last_answer(stub: Any, count: int, inputs: dict[str, np.ndarray]) -> Any:
    protos = {name: tf.make_tensor_proto(value) for name, value in inputs.items()}
    request = predict_pb2.PredictRequest(model_spec={"name": "m"}, inputs=protos)
    return [stub.Predict(request, timeout=60) for _ in range(count)][-1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("job", choices=["check", "bench", "batching", "soak", "tensorflow-server"])
    parser.add_argument("--bin", type=Path, default=Path("target/release/chainrt"))
    parser.add_argument("--dir", type=Path, default=zoo.DEFAULT_DIR)
    parser.add_argument("--port", type=int, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.job == "tensorflow-server":
        tensorflow_server(arguments.dir / "tiny_mlp" / "saved_model", arguments.port)
    else:
        jobs = {"check": check, "bench": bench, "batching": batching, "soak": replicas.run}
        sys.exit(jobs[arguments.job](arguments.bin.resolve(), arguments.dir))
