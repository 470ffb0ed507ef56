"""Drives every RPC and route of `chainrt serve` with the stubs of `tensorflow-serving-api`, on 127.0.0.1.

It needs tools/requirements-race.txt. `--write` stores the models and each exchange for `cargo test`, which sends the
same bytes without TensorFlow.
"""

from __future__ import annotations

import argparse
import json
import tempfile
from pathlib import Path
from typing import Any

from conformance.models import pack
from conformance.serving import cases, exports
from conformance.serving.client import served

FIXTURE = Path(__file__).parents[3] / "tests" / "data" / "serving.zip"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--bin", type=Path, default=Path("target/release/chainrt"))
    parser.add_argument("--write", action="store_true", help=f"write tests/data/{FIXTURE.name}")
    parser.add_argument(
        "--their-models",
        type=Path,
        metavar="FOLDER",
        help="also ask the half_plus_two models in this testdata folder of TensorFlow Serving",
    )
    arguments = parser.parse_args()
    servers: list[dict[str, Any]] = []
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        exports.export_all(folder / "models")
        (folder / "models.config").write_text(cases.CONFIG)
        for flags, in_turn in cases.SERVERS:
            steps: list[dict[str, Any]] = []
            with served(arguments.bin, folder, flags, steps) as client:
                for case in in_turn:
                    case(client, folder)
            servers.append({"flags": flags, "steps": steps})
        print(f"{sum(len(server['steps']) for server in servers)} exchanges are as TensorFlow Serving has them")
        if arguments.write:
            (folder / "servers.json").write_text(json.dumps(servers, indent=1))
            pack(folder, FIXTURE)
    for model in sorted(arguments.their_models.glob("saved_model_half_plus_two*")) if arguments.their_models else []:
        with served(arguments.bin, model, ["--model_base_path=."], []) as client:
            cases.their_models(client, model)
        print(f"{model.name} answers its quick start")
    return 0
