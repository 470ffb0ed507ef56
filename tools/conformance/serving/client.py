"""A server on 127.0.0.1, and a client of it that records each exchange."""

from __future__ import annotations

import base64
import gzip
import http.client
import json
import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import grpc
from tensorflow_serving.apis import model_service_pb2_grpc, prediction_service_pb2_grpc

PATIENCE = 60
# A config needs absolute paths. This one is the server's own folder, wherever the cases are run again.
HERE = "/proc/self/cwd"


def encoded(data: bytes) -> str:
    return base64.b64encode(data).decode()


class Recorder(grpc.UnaryUnaryClientInterceptor):  # type: ignore[misc, unused-ignore]
    def __init__(self, steps: list[dict[str, Any]]) -> None:
        self.steps = steps

    def intercept_unary_unary(self, continuation: Any, details: Any, request: Any) -> Any:
        call = continuation(details, request)
        answer = call.result().SerializeToString(deterministic=True) if call.code() == grpc.StatusCode.OK else b""
        step = {"method": details.method, "request": encoded(request.SerializeToString(deterministic=True))}
        self.steps.append(step | {"status": call.code().value[0], "answer": encoded(answer)})
        return call


class Client:
    def __init__(self, grpc_port: int, rest_port: int, steps: list[dict[str, Any]]) -> None:
        self.rest_port, self.steps = rest_port, steps
        plain = grpc.insecure_channel(f"127.0.0.1:{grpc_port}", [("grpc.enable_http_proxy", 0)])
        self.channel = grpc.intercept_channel(plain, Recorder(steps))
        self.prediction = prediction_service_pb2_grpc.PredictionServiceStub(self.channel)
        self.models = model_service_pb2_grpc.ModelServiceStub(self.channel)

    def rest(self, line: str, body: Any = None, headers: dict[str, str] | None = None) -> tuple[int, Any]:
        """`line` is a method and a path. Gives the status, and the answer if it is JSON."""
        headers = headers or {}
        sent = b"" if body is None else (body if isinstance(body, str) else json.dumps(body)).encode()
        sent = gzip.compress(sent, mtime=0) if headers.get("Content-Encoding") == "gzip" else sent
        response = self.send(line, sent, headers)
        text = response.read().decode()
        cors = response.getheader("Access-Control-Allow-Origin")
        step = {"line": line, "headers": headers, "request": encoded(sent), "status": response.status}
        self.steps.append(step | {"answer": text, "allowed_origin": cors})
        return response.status, json.loads(text) if text.startswith("{") else text

    def send(self, line: str, body: bytes = b"", headers: dict[str, str] | None = None) -> http.client.HTTPResponse:
        """As `rest`, without a record."""
        connection = http.client.HTTPConnection("127.0.0.1", self.rest_port, timeout=PATIENCE)
        method, path = line.split()
        connection.request(method, path, body, headers or {})
        return connection.getresponse()


@contextmanager
def served(binary: Path, folder: Path, flags: list[str], steps: list[dict[str, Any]]) -> Iterator[Client]:
    command = [str(binary.resolve()), "serve", "--port=0", "--rest_api_port=0", *flags]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr is not None
            log = ""
            while not (ports := re.search(r"gRPC on 127.0.0.1:(\d+), REST on 127.0.0.1:(\d+)", log)):
                line = process.stderr.readline()
                assert line, log
                log += line
            yield Client(int(ports[1]), int(ports[2]), steps)
        finally:
            process.kill()
