"""Races chainrt against other runtimes on the models that `zoo.py build` wrote: same model, input and cores, in f32.

Each runtime has a process of its own, and they take turns over several rounds. A runtime whose first result is not
expected.npz is left out. Cold start runs from process start to the first result.

  chainrt        `bench --json` on the model as `compile` writes it (or on the source, if that fails)
  tf, tf-onednn  a Session callable, with oneDNN off and on; on the frozen graph where that works, else the SavedModel
  tf-xla         the signature under jit_compile
  onnxruntime, openvino, litert   the model converted beforehand for the input's exact shape, cached in peers/

The peers are called from Python, which adds some microseconds to each call, and its start-up to their cold start
and memory. The dispatch workloads are reported in ns per op, stay out of the means, and run with every graph
optimiser off, chainrt's too; tf-xla and openvino cannot do that, so they sit those out.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import zoo

Call = Callable[[], Sequence[Any]]  # one inference; the outputs come in the order of their sorted names

TENSORFLOWS = ["tf", "tf-onednn", "tf-xla"]
CONVERTED = {"onnxruntime": "model.onnx", "openvino": "model.xml", "litert": "model.tflite"}
PEERS = [*TENSORFLOWS, *CONVERTED]
ROUND_SECONDS = 0.3
LARGEST_FROZEN = 200e6  # bytes; TensorFlow needs tens of seconds and gigabytes to load a larger frozen graph


def output_keys(folder: Path) -> list[str]:
    with np.load(folder / "expected.npz") as archive:
        return sorted(archive.files)


# Converting: in a process of its own, once


def replace_erfc(model: Any) -> None:
    """ONNX has no Erfc. TensorFlow's GELU holds erfc(-x / √2); write the 1 + erf(x / √2) that ONNX Runtime fuses."""
    from onnx import helper, numpy_helper

    graph, nodes = model.graph, []
    producer = {name: node for node in graph.node for name in node.output}
    for name, value in {"erfc/1": 1, "erfc/root2": 2**0.5}.items():
        graph.initializer.append(numpy_helper.from_array(np.array(value, np.float32), name))
    dead = set()
    for node in graph.node:
        if node.op_type != "Erfc":
            nodes.append(node)
            continue
        scale, out = producer[node.input[0]], node.output[0]
        negate = producer[scale.input[0]]
        dead |= {scale.name, negate.name}
        nodes.append(helper.make_node("Div", [negate.input[0], "erfc/root2"], [f"{out}/div"]))
        nodes.append(helper.make_node("Erf", [f"{out}/div"], [f"{out}/erf"]))
        nodes.append(helper.make_node("Add", [f"{out}/erf", "erfc/1"], [out]))
    del graph.node[:]
    graph.node.extend(node for node in nodes if node.name not in dead)


def convert(peer: str, folder: Path) -> None:
    import tensorflow as tf

    facts, keys, target = zoo.facts(folder), output_keys(folder), folder / "peers" / CONVERTED[peer]
    inputs = zoo.read(folder / "input.npz")
    specs = [tf.TensorSpec(x.shape, tf.as_dtype(x.dtype), key) for key, x in inputs.items()]
    loaded = tf.saved_model.load(str(folder / "saved_model"))

    @tf.function(input_signature=specs, autograph=False)
    def static(*tensors: Any) -> list[Any]:
        results = loaded.signatures[facts["entry"]](**dict(zip(inputs, tensors, strict=False)))
        return [results[key] for key in keys]

    if peer == "onnxruntime":
        import tf2onnx.convert
        import tf2onnx.graph
        import tf2onnx.optimizer
        from onnx import numpy_helper

        if facts["dispatch_ops"]:  # keep only the pass that removes the wrapper's Identity nodes
            passes = tf2onnx.optimizer._get_optimizers()
            for name in set(passes) - {"remove_identity"}:
                del passes[name]
        # Left alone, tf2onnx copies the weights twice per pass and never frees them: over 20 GB for distilgpt2.
        os.environ["TF2ONNX_CATCH_ERRORS"] = "FALSE"
        update = tf2onnx.graph.Node.update_proto
        tf2onnx.graph.Node.update_proto = lambda node, *rest: None if node.is_const() else update(node, *rest)
        model, _ = tf2onnx.convert.from_function(static, specs, opset=18)
        captured = {inner.name: outer for outer, inner in static.get_concrete_function().graph.captures}
        for extra in [value for value in model.graph.input if value.name in captured]:  # constants, taken for inputs
            model.graph.initializer.append(numpy_helper.from_array(captured[extra.name].numpy(), extra.name))
            model.graph.input.remove(extra)
        replace_erfc(model)
        target.write_bytes(model.SerializeToString())
    elif peer == "openvino":
        import openvino as ov
        from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

        frozen = convert_variables_to_constants_v2(static.get_concrete_function(), lower_control_flow=False)
        with tempfile.TemporaryDirectory() as scratch:
            source = tf.io.write_graph(frozen.graph, scratch, "frozen.pb", as_text=False)
            model = ov.convert_model(source, output=[tensor.name for tensor in frozen.outputs])
        ov.save_model(model, target, compress_to_fp16=False)
    else:
        converter = tf.lite.TFLiteConverter.from_concrete_functions([static.get_concrete_function()], loaded)
        target.write_bytes(converter.convert())


# Loading: in the peer's process


def load_tf(folder: Path, inputs: zoo.Arrays, threads: int, frozen: bool = False) -> Call:
    import tensorflow.compat.v1 as tf
    from tensorflow.core.protobuf.config_pb2 import CallableOptions

    facts, keys = zoo.facts(folder), output_keys(folder)
    config = tf.ConfigProto(intra_op_parallelism_threads=threads, inter_op_parallelism_threads=threads)
    if facts["dispatch_ops"]:
        config.graph_options.rewrite_options.disable_meta_optimizer = True
        config.graph_options.optimizer_options.opt_level = tf.OptimizerOptions.L0
    session = tf.Session(graph=tf.Graph(), config=config)
    with session.graph.as_default():
        if frozen:
            tf.import_graph_def(tf.GraphDef.FromString((folder / "frozen.pb").read_bytes()), name="")
            feeds, fetches = [f"{key}:0" for key in inputs], [f"{key}:0" for key in keys]
        else:
            meta = tf.saved_model.load(session, ["serve"], str(folder / "saved_model"))
            signature = meta.signature_def[facts["entry"]]
            feeds, fetches = [signature.inputs[k].name for k in inputs], [signature.outputs[k].name for k in keys]
    function = session._make_callable_from_options(CallableOptions(feed=feeds, fetch=fetches))
    values = [x.astype(object) if x.dtype.kind == "S" else x for x in inputs.values()]
    return lambda: function(*values)


def load_xla(folder: Path, inputs: zoo.Arrays, threads: int) -> Call:
    import tensorflow as tf

    tf.config.threading.set_intra_op_parallelism_threads(threads)
    tf.config.threading.set_inter_op_parallelism_threads(threads)
    loaded = tf.saved_model.load(str(folder / "saved_model"))
    keys, entry = output_keys(folder), zoo.facts(folder)["entry"]

    @tf.function(jit_compile=True, autograph=False)
    def compiled(*tensors: Any) -> list[Any]:
        results = loaded.signatures[entry](**dict(zip(inputs, tensors, strict=False)))
        return [results[key] for key in keys]

    values = [tf.constant(x) for x in inputs.values()]
    function = compiled.get_concrete_function(*values)
    return lambda: [result.numpy() for result in function(*values)]


def load_onnxruntime(folder: Path, inputs: zoo.Arrays, threads: int) -> Call:
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    if zoo.facts(folder)["dispatch_ops"]:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = ort.InferenceSession(folder / "peers/model.onnx", options, ["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return lambda: session.run(names, inputs)


def load_openvino(folder: Path, inputs: zoo.Arrays, threads: int) -> Call:
    import openvino as ov

    config = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": threads}
    request = ov.Core().compile_model(folder / "peers/model.xml", "CPU", config).create_infer_request()
    for key, value in inputs.items():
        request.set_tensor(f"{key}:0", ov.Tensor(value))
    return lambda: request.infer(share_outputs=True).to_tuple()


def load_litert(folder: Path, inputs: zoo.Arrays, threads: int) -> Call:
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    bare = zoo.facts(folder)["dispatch_ops"]  # XNNPACK is a graph optimiser too
    resolver = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES if bare else OpResolverType.AUTO
    model = Interpreter(str(folder / "peers/model.tflite"), num_threads=threads, experimental_op_resolver_type=resolver)
    model.allocate_tensors()
    signature = model.get_signature_runner()
    feeds = [(signature.get_input_details()[key]["index"], value) for key, value in inputs.items()]
    fetches = [details["index"] for _, details in sorted(signature.get_output_details().items())]
    del signature  # an interpreter refuses to run while a signature runner refers to it

    def call() -> list[Any]:
        for index, value in feeds:
            model.set_tensor(index, value)
        model.invoke()
        return [model.get_tensor(index) for index in fetches]

    return call


LOADERS = dict(zip(PEERS, [load_tf, load_tf, load_xla, load_onnxruntime, load_openvino, load_litert], strict=False))
LOADERS["frozen"] = partial(load_tf, frozen=True)


def work(loader: str, folder: Path, threads: int) -> None:
    """Reports the first result as a line of JSON, then one round of timing for each line of stdin."""
    reports = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    call = LOADERS[loader](folder, zoo.read(folder / "input.npz"), threads)
    outputs, ready = call(), time.monotonic()
    named = dict(zip(output_keys(folder), map(zoo.plain, outputs), strict=True))
    print(json.dumps({"ready": ready, "error": zoo.compare(named, folder)}), file=reports)
    del outputs, named
    call()
    print("{}", file=reports)
    for _ in sys.stdin:
        times: list[float] = []
        end = time.perf_counter() + ROUND_SECONDS
        while time.perf_counter() < end or len(times) < 3:
            start = time.perf_counter()
            call()
            times.append(time.perf_counter() - start)
        peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM")).split()[1]
        print(json.dumps({"median_ms": statistics.median(times) * 1e3, "rss_mb": int(peak) / 1024}), file=reports)
    os._exit(0)


# Racing


@dataclass
class Result:
    median_ms: float | None = None
    rounds_ms: list[float] = field(default_factory=list)
    ns_per_op: float | None = None
    cold_ms: float | None = None
    rss_mb: float | None = None
    error: float | None = None
    note: str = ""  # why there is no time, or which form ran


Round = Callable[[], dict[str, float]]  # times one round; gives median_ms and rss_mb


def failure(log: str, status: int) -> ValueError:
    if status < 0:
        return ValueError(f"killed by signal {-status}")
    lines = [line.strip() for line in log.splitlines() if line.strip()]
    errors = [line for line in lines if line.partition(":")[0].endswith(("Error", "Exception", "Failure"))]
    last = (errors or lines or [f"exit status {status}"])[-1]
    return ValueError(re.sub(r"^[\w.]+: (\S+: error: )?", "", last)[:160])


def child(*arguments: Any, peer: str) -> dict[str, Any]:
    """How to start this script as a converter or worker."""
    env = {"TF_ENABLE_ONEDNN_OPTS": str(int(peer == "tf-onednn")), "TF_CPP_MIN_LOG_LEVEL": "2"}
    env |= {"CUDA_VISIBLE_DEVICES": "", "ORT_DISABLE_TELEMETRY": "1"}
    script = str(Path(__file__).parents[1] / "race.py")
    return {"args": [sys.executable, script, *map(str, arguments)], "env": os.environ | env, "text": True}


def ensure_converted(peer: str, folder: Path) -> None:
    """Converts unless it was tried before. To try again, delete peers/ in the model's folder."""
    outcome = folder / "peers" / f"{peer}.txt"
    if not outcome.exists():
        print(f"{folder.name}: converting for {peer}", file=sys.stderr)
        outcome.parent.mkdir(exist_ok=True)
        done = subprocess.run(**child("--convert", peer, folder, peer=peer), capture_output=True, errors="replace")
        if done.returncode < 0:  # out of memory, or interrupted: worth another try next time
            raise failure(done.stderr, done.returncode)
        outcome.write_text(f"does not convert: {failure(done.stderr, done.returncode)}" if done.returncode else "")
    if problem := outcome.read_text():
        raise ValueError(problem)


def start_peer(peer: str, folder: Path, threads: int, result: Result, stack: ExitStack) -> Round:
    facts, frozen = zoo.facts(folder), folder / "frozen.pb"
    if facts["dispatch_ops"] and peer in ("tf-xla", "openvino"):
        raise ValueError("always optimises the graph")
    if peer in CONVERTED:
        if facts["stateful"]:
            raise ValueError("the model keeps state in variables or tables")
        ensure_converted(peer, folder)
    elif peer != "tf-xla" and frozen.exists() and frozen.stat().st_size < LARGEST_FROZEN:
        try:
            return start_worker(peer, "frozen", folder, threads, result, stack)
        except ValueError as problem:  # with oneDNN, TensorFlow 2.20 gets some frozen transformers wrong
            result.note = f"ran saved_model, because on frozen.pb: {problem}"
    return start_worker(peer, peer, folder, threads, result, stack)


def start_worker(peer: str, loader: str, folder: Path, threads: int, result: Result, stack: ExitStack) -> Round:
    log, started = stack.enter_context(tempfile.TemporaryFile("w+", errors="replace")), time.monotonic()
    how = child("--work", loader, folder, threads, peer=peer)
    process = stack.enter_context(subprocess.Popen(**how, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log))

    requests, reports = process.stdin, process.stdout
    assert requests and reports

    def report() -> dict[str, float]:
        if line := reports.readline():
            return json.loads(line)
        status = process.wait()
        log.seek(0)
        raise failure(log.read(), status)

    def one_round() -> dict[str, float]:
        os.write(requests.fileno(), b"\n")
        return report()

    first = report()
    result.cold_ms, result.error = (first["ready"] - started) * 1e3, first["error"]
    report()  # warmed up, and idle
    return one_round


# A child's peak RSS starts at its parent's, so chainrt is started from a process that has next to none.
LAUNCHER = """
import os, sys, time
started = time.monotonic()
_, status, usage = os.wait4(os.fork() or os.execvp(sys.argv[1], sys.argv[1:]), 0)
print(f"\\n{(time.monotonic() - started) * 1e3} {usage.ru_maxrss / 1024}")
sys.exit(os.waitstatus_to_exitcode(status))
"""


def launch(*command: Any) -> tuple[str, float, float]:
    """A command's stdout, wall time in ms and peak RSS in MB."""
    arguments = [sys.executable, "-I", "-S", "-c", LAUNCHER, *map(str, command)]
    done = subprocess.run(arguments, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise ValueError(f"{command[1]} exited with {done.returncode}: {(done.stderr.splitlines() or [''])[0][:160]}")
    stdout, _, measures = done.stdout.rstrip().rpartition("\n")
    milliseconds, megabytes = map(float, measures.split())
    return stdout, milliseconds, megabytes


def start_chainrt(args: argparse.Namespace, folder: Path, result: Result, stack: ExitStack) -> Round:
    form = args.form if args.form in zoo.forms(folder) else "saved_model"
    scratch, source = Path(stack.enter_context(tempfile.TemporaryDirectory())), folder / zoo.FORMS[form]
    level = ["-O0"] if zoo.facts(folder)["dispatch_ops"] else []
    try:
        launch(args.bin, "compile", source, *level, "-o", scratch / "model.crt")
        source, result.note = scratch / "model.crt", f"ran {form}, compiled"
    except ValueError as problem:
        result.note = f"ran {form} itself: {problem}"
    common = [source, "--entry", zoo.entry(folder, form), "--input", folder / "input.npz", "--threads", args.threads]
    common += level
    _, result.cold_ms, _ = launch(args.bin, "run", *common, "--output", scratch / "output.npz")
    result.error = zoo.compare(zoo.read(scratch / "output.npz"), folder)

    def bench(iterations: int) -> dict[str, float]:
        stdout, _, rss_mb = launch(args.bin, "bench", *common, "--iterations", iterations, "--json")
        return {"median_ms": json.loads(stdout)["median_ms"], "rss_mb": rss_mb}

    iterations = max(3, round(ROUND_SECONDS * 1e3 / max(bench(3)["median_ms"], 1e-3)))
    return lambda: bench(iterations)


def race(args: argparse.Namespace, folder: Path) -> dict[str, Any]:
    results = {name: Result() for name in ["chainrt"] * bool(args.bin) + args.peers}
    rounds: dict[str, Round] = {}
    ops = zoo.facts(folder)["dispatch_ops"]
    with ExitStack() as stack:
        for name, result in results.items():
            try:
                if name == "chainrt":
                    rounds[name] = start_chainrt(args, folder, result, stack)
                else:
                    rounds[name] = start_peer(name, folder, args.threads, result, stack)
            except (ValueError, KeyError, OSError) as problem:
                results[name] = Result(note=str(problem))
        for n in range(args.rounds):
            for name in list(rounds)[:: (-1) ** n]:
                time.sleep(0.1)  # the last runner's threads stop spinning
                try:
                    measured = rounds[name]()
                    results[name].rounds_ms.append(measured["median_ms"])
                    results[name].rss_mb = max(results[name].rss_mb or 0, measured["rss_mb"])
                except (ValueError, KeyError, OSError) as problem:
                    results[name] = Result(note=str(problem))
                    del rounds[name]
    medians = {name: statistics.median(results[name].rounds_ms) for name in rounds}
    for name, median in medians.items():
        results[name].median_ms, results[name].ns_per_op = median, median * 1e6 / ops if ops else None
    fastest = lambda names: min((name for name in names if name in medians), key=medians.__getitem__, default=None)  # noqa: E731
    ratio = lambda peer: medians["chainrt"] / medians[peer] if peer and "chainrt" in medians else None  # noqa: E731
    return {
        "dispatch_ops": ops,
        "best_peer": fastest(PEERS),
        "vs_tensorflow": ratio(fastest(TENSORFLOWS)),
        "vs_best_peer": ratio(fastest(PEERS)),
        "runtimes": {name: asdict(result) for name, result in results.items()},
    }


def geomeans(models: dict[str, Any]) -> dict[str, Any]:
    """Over the real models that have a ratio; `models` against `of` shows whether any dropped out."""
    real, means = [model for model in models.values() if not model["dispatch_ops"]], {}
    for key in ("vs_tensorflow", "vs_best_peer"):
        ratios = [model[key] for model in real if model[key]]
        mean = statistics.geometric_mean(ratios) if ratios else None
        means[key] = {"ratio": mean, "models": len(ratios), "of": len(real)}
    return means


def show(report: dict[str, Any]) -> None:
    models = report["models"]
    names = list(next(iter(models.values()))["runtimes"])
    cell = lambda x: "-" if x is None else f"{x:.0f}" if x >= 100 else f"{x:.3g}"  # noqa: E731
    row = lambda head, cells: print(f"{head:24}" + "".join(f"{text:>13}" for text in cells))  # noqa: E731
    titles = {"median_ms": "median, ms", "ns_per_op": "dispatch, ns per op", "cold_ms": "cold start, ms"}
    print(f"{report['threads']} threads, {report['rounds']} rounds. Ratios are of time: below 1, chainrt is faster.")
    for key, title in {**titles, "rss_mb": "peak RSS, MB"}.items():
        timed = key in ("median_ms", "ns_per_op")
        chosen = {name: m for name, m in models.items() if not timed or bool(m["dispatch_ops"]) == (key == "ns_per_op")}
        ratios = ["vs_tensorflow", "vs_best_peer"] if timed and "chainrt" in names else []
        if chosen:
            print()
            row(title, names + ["/ best TF", "/ best peer"][: len(ratios)])
        for name, model in chosen.items():
            row(name, [cell(model["runtimes"][runtime][key]) for runtime in names] + [cell(model[r]) for r in ratios])
        if chosen and ratios and key == "median_ms":
            means = [report["geomean"][r] for r in ratios]
            row("geometric mean", [""] * len(names) + [f"{cell(m['ratio'])} ({m['models']}/{m['of']})" for m in means])
    print()
    for name, model in models.items():
        for runtime, result in model["runtimes"].items():
            if result["note"]:
                print(f"{name}, {runtime}: {result['note']}")


def main() -> int:
    cores = sorted(os.sched_getaffinity(0))
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help="default: every model in --dir")
    parser.add_argument("--dir", type=Path, default=zoo.DEFAULT_DIR, help="default: %(default)s")
    parser.add_argument("--bin", help="the chainrt executable; without it the peers race alone")
    parser.add_argument("--form", choices=zoo.FORMS, default="mlir", help="for chainrt; saved_model where lacking")
    parser.add_argument("--threads", type=int, default=len(cores), help="every runtime is confined to that many cores")
    parser.add_argument("--peers", default=",".join(PEERS), help="default: %(default)s; '' for none")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--json", action="store_true")
    args = parser.parse_intermixed_args()
    args.peers = [peer for peer in args.peers.split(",") if peer]
    built = sorted(path.parent.name for path in args.dir.glob("*/model.json"))
    if unknown := set(args.peers) - set(PEERS):
        parser.error(f"no such peer: {', '.join(unknown)}")
    if not built or not set(args.names) <= set(built):
        parser.error(f"run `zoo.py build` first; {args.dir} has {', '.join(built) or 'no models'}")
    if args.rounds < 1 or not 1 <= args.threads <= len(cores):
        parser.error(f"--rounds is at least 1, and --threads from 1 to {len(cores)}")
    os.sched_setaffinity(0, cores[: args.threads])
    models = {}
    for name in args.names or built:
        print(f"{name}: racing", file=sys.stderr)
        models[name] = race(args, args.dir / name)
    report = {"threads": args.threads, "rounds": args.rounds, "geomean": geomeans(models), "models": models}
    print(json.dumps(report, indent=1)) if args.json else show(report)
    return int(bool(args.bin) and any(m["runtimes"]["chainrt"]["median_ms"] is None for m in models.values()))


def start() -> None:
    """Runs the race, or one of the converters and workers that it starts."""
    # If it is installed, OpenVINO then cannot import it, and uses its silent stub.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    match sys.argv[1:]:
        case ["--convert", peer, folder]:
            convert(peer, Path(folder))
        case ["--work", loader, folder, threads]:
            work(loader, Path(folder), int(threads))
        case _:
            sys.exit(main())
