"""Two replicas of `chainrt serve` behind nginx, scraped by Prometheus, all on 127.0.0.1.

Callers send a fixed number of requests to three models, half over REST and half over gRPC. Meanwhile the config is
reloaded, by its file and by the RPC in turn, a label moves between versions, and each replica is restarted once.
"""

from __future__ import annotations

import http.client
import itertools
import json
import os
import shutil
import subprocess
import tempfile
import time
import urllib.parse
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import grpc
import numpy as np
import tensorflow as tf
from google.protobuf import text_format
from tensorflow_serving.apis import model_management_pb2, model_service_pb2_grpc, predict_pb2

from benchmarks.processes import free_port, resident_kib
from conformance.serving import exports

REQUESTS, CALLERS, PATIENCE = 100_000, 8, 60
RELOADS = 20

NGINX = """daemon off; master_process off; pid nginx.pid; error_log nginx.log;
events {{}}
http {{
  access_log off; client_body_temp_path body; proxy_temp_path proxy;
  fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;
  keepalive_requests 1000000;
  upstream rest {{ {rest_servers} keepalive 16; }}
  upstream rpc {{ {grpc_servers} keepalive 16; }}
  server {{
    listen 127.0.0.1:{rest};
    location / {{
      proxy_pass http://rest; proxy_http_version 1.1; proxy_set_header Connection "";
      proxy_next_upstream error timeout non_idempotent;
    }}
  }}
  server {{
    listen 127.0.0.1:{grpc} http2;
    location / {{ grpc_pass grpc://rpc; grpc_next_upstream error timeout non_idempotent; }}
  }}
}}
"""


def get(port: int, path: str) -> str:
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)
    connection.request("GET", path)
    response = connection.getresponse()
    if response.status != 200:
        raise ConnectionError(f"{path}: {response.status}")
    return response.read().decode()


def wait_until(holds: Callable[[], Any]) -> None:
    deadline = time.monotonic() + 5 * PATIENCE
    while time.monotonic() < deadline:
        try:
            if holds():
                return
        except OSError:
            pass
        time.sleep(0.02)
    raise TimeoutError


def channel(port: int) -> Any:
    return grpc.insecure_channel(f"127.0.0.1:{port}", [("grpc.enable_http_proxy", 0)])


def config(folder: Path, step: int) -> str:
    """At each step the label moves, `tiny_mlp` has another version, and a fourth model comes or goes."""
    models = {
        "half": f"model_version_policy {{ all {{}} }} version_labels {{ key: 'stable' value: {1 + step % 2} }}",
        "tiny_mlp": f"model_version_policy {{ specific {{ versions: {1 + step % 2} }} }}",
        "modern": "",
    } | ({"gated": ""} if step % 2 else {})
    listed = (
        f"config {{ name: '{name}' base_path: '{folder / name}' model_platform: 'tensorflow' {rest} }}"
        for name, rest in models.items()
    )
    return "model_config_list {\n" + "\n".join(listed) + "\n}\n"


class Replica:
    def __init__(self, binary: Path, folder: Path, polls: bool) -> None:
        self.grpc, self.rest = free_port(), free_port()
        self.command = [str(binary), "serve", f"--port={self.grpc}", f"--rest_api_port={self.rest}"]
        self.command += [
            f"--model_config_file={folder / 'models.config'}",
            "--allow_version_labels_for_unavailable_models",
        ]
        self.command += [f"--model_config_file_poll_wait_seconds={int(polls)}"]
        self.start()

    def start(self) -> None:
        self.process = subprocess.Popen(self.command, stderr=subprocess.DEVNULL)
        wait_until(lambda: get(self.rest, "/readyz"))

    def stop(self) -> None:
        self.process.terminate()
        assert self.process.wait(PATIENCE) == 0

    def stable_version(self) -> int:
        return int(json.loads(get(self.rest, "/v1/models/half/labels/stable/metadata"))["model_spec"]["version"])

    def kill(self) -> None:
        self.process.kill()


class Load:
    """Each answer is checked. A request that fails is counted, and is not sent again."""

    def __init__(self, rest: int, grpc_port: int, tiny_mlp: Path) -> None:
        self.rest, self.grpc = rest, grpc_port
        self.numbers, self.sent = itertools.count(), 0
        x = np.ones([1, 16], np.float32)
        ((name, y),) = tf.saved_model.load(str(tiny_mlp)).signatures["serving_default"](x=x).items()
        # A model, a label, the input, the output that is looked at, and the values that it may have.
        self.kinds: list[tuple[str, str, np.ndarray, str, list[Any]]] = [
            ("half", "stable", np.array([2], np.float32), "y", [[3.0], [4.0]]),
            ("tiny_mlp", "", x, name, [y.numpy()]),
            ("modern", "", np.ones([10], np.float32), "scaled", [[2.0] * 10]),
        ]

    def call(self) -> Counter[str]:
        connection = http.client.HTTPConnection("127.0.0.1", self.rest, timeout=PATIENCE)
        predict = channel(self.grpc).unary_unary(
            "/tensorflow.serving.PredictionService/Predict", None, predict_pb2.PredictResponse.FromString
        )

        def over_rest(model: str, label: str, x: np.ndarray, output: str) -> Any:
            path = f"/v1/models/{model}{'/labels/' * bool(label)}{label}:predict"
            connection.request("POST", path, json.dumps({"inputs": x.tolist()}))
            outputs = json.load(connection.getresponse())["outputs"]
            return outputs[output] if isinstance(outputs, dict) else outputs

        def over_grpc(model: str, label: str, x: np.ndarray, output: str) -> Any:
            spec, inputs = {"name": model, "version_label": label or None}, {"x": tf.make_tensor_proto(x)}
            request = predict_pb2.PredictRequest(model_spec=spec, inputs=inputs, output_filter=[output])
            return predict(request.SerializeToString(), timeout=PATIENCE).outputs[output].float_val

        outcomes: Counter[str] = Counter()
        while (number := next(self.numbers)) < REQUESTS:
            self.sent = number
            model, label, x, output, right = self.kinds[number % 3]
            try:
                got = np.ravel((over_rest if number % 2 else over_grpc)(model, label, x, output))
                outcomes["right" if any(np.abs(got - np.ravel(it)).max() < 1e-5 for it in right) else "wrong"] += 1
            except (OSError, KeyError, ValueError, http.client.HTTPException, grpc.RpcError) as error:
                outcomes[repr(error)] += 1
                connection.close()
        return outcomes


def reload(folder: Path, replicas: list[Replica], step: int) -> None:
    """The first replica reads the file, and the second is sent the same config."""
    text = config(folder, step)
    (folder / "draft").write_text(text)
    os.replace(folder / "draft", folder / "models.config")
    request = model_management_pb2.ReloadConfigRequest()
    text_format.Parse(text, request.config)
    with channel(replicas[1].grpc) as direct:
        model_service_pb2_grpc.ModelServiceStub(direct).HandleReloadConfigRequest(request, timeout=PATIENCE)
    wait_until(lambda: all(replica.stable_version() == 1 + step % 2 for replica in replicas))


def run(binary: Path, models: Path) -> int:
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        folder = Path(scratch)
        exports.export_all(folder)
        for version in ("1", "2"):
            shutil.copytree(models / "tiny_mlp" / "saved_model", folder / "tiny_mlp" / version)
        (folder / "models.config").write_text(config(folder, 0))
        replicas = [Replica(binary, folder, polls) for polls in (True, False)]
        for replica in replicas:
            stack.callback(replica.kill)

        rest, grpc_port, monitor = free_port(), free_port(), free_port()
        servers = {
            f"{kind}_servers": " ".join(f"server 127.0.0.1:{getattr(it, kind)} max_fails=0;" for it in replicas)
            for kind in ("rest", "grpc")
        }
        (folder / "nginx.conf").write_text(NGINX.format(rest=rest, grpc=grpc_port, **servers))
        job = {"job_name": "serving", "metrics_path": "/monitoring/prometheus/metrics", "scrape_interval": "1s"}
        targets = [{"targets": [f"127.0.0.1:{replica.rest}" for replica in replicas]}]
        (folder / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job | {"static_configs": targets}]}))
        for command in (
            ["nginx", "-p", scratch, "-e", "nginx.log", "-c", "nginx.conf"],
            [
                "prometheus",
                "--config.file=prometheus.yml",
                "--storage.tsdb.path=tsdb",
                f"--web.listen-address=127.0.0.1:{monitor}",
            ],
        ):
            process = stack.enter_context(subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL))
            stack.callback(process.terminate)

        def query(expression: str) -> dict[str, float]:
            found = json.loads(get(monitor, "/api/v1/query?" + urllib.parse.urlencode({"query": expression})))
            return {" ".join(it["metric"].values()): float(it["value"][1]) for it in found["data"]["result"]}

        wait_until(lambda: get(rest, "/readyz") and query("sum(up)") == {"": 2})
        load = Load(rest, grpc_port, folder / "tiny_mlp" / "1")
        sizes: dict[str, list[int]] = {}
        with ThreadPoolExecutor(CALLERS) as callers:
            calling = [callers.submit(load.call) for _ in range(CALLERS)]
            for step in range(1, RELOADS + 1):
                wait_until(lambda step=step: load.sent >= step * 0.8 * REQUESTS / RELOADS)  # type: ignore[misc]
                reload(folder, replicas, step)
                if step in (2, RELOADS):
                    sizes[f"after {step} reloads"] = [resident_kib(replica.process.pid) for replica in replicas]
            for replica in replicas:
                replica.stop()
                replica.start()
            assert load.sent < REQUESTS - 1, "the load ended before the last restart"
            outcomes = sum((caller.result() for caller in calling), Counter())
        sizes["at the end"] = [resident_kib(replica.process.pid) for replica in replicas]
        counted = query("sum by (model_name, status) (increase(:tensorflow:serving:request_count[1h]))")
        median = query("histogram_quantile(0.5, sum by (le) (rate(:tensorflow:serving:request_latency_bucket[1h])))")
    print(f"{dict(outcomes)}\nresident KiB of each replica: {sizes}")
    rounded = {key: round(count) for key, count in counted.items()}
    print(f"Prometheus has counted about {rounded}, at a median of {median['']:.0f} us")
    first = sizes["after 2 reloads"]
    has_grown = any(size > 1.1 * before for later in sizes.values() for size, before in zip(later, first, strict=True))
    return int(outcomes != {"right": REQUESTS} or has_grown or len(counted) != 3)
