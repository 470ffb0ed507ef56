"""Saves each model beside its calls and TensorFlow's answers to them."""

from __future__ import annotations

import json
import shutil
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
import tf_keras
from google.protobuf import text_format

from . import learning, legacy, sequences, text, vision
from .workshop import Arrays, Export, Workshop, v1

MODELS = {model.__name__: model for module in (vision, sequences, text, learning, legacy) for model in module.MODELS}


def tensor_names(infos: Any) -> dict[str, str]:
    """By parameter, of which a sparse tensor is three."""
    names = {}
    for key, info in infos.items():
        if info.HasField("coo_sparse"):
            for part in ("indices", "values", "dense_shape"):
                names[f"{key}.{part}"] = getattr(info.coo_sparse, f"{part}_tensor_name")
        else:
            names[key] = info.name
    return dict(sorted(names.items()))


def answers(folder: Path, export: Export) -> list[Arrays]:
    """From the saved files, not from the objects that were saved."""
    path, results = folder / export.file, []
    if export.needs_objects:
        loaded = tf.saved_model.load(str(path))
        called = (loaded.signatures[entry](**inputs) for entry, inputs in export.calls)
        return [{name: value.numpy() for name, value in values.items()} for values in called]
    with v1.Session(graph=tf.Graph()) as session:
        if path.is_dir():
            signatures = v1.saved_model.load(session, export.tags or ["serve"], str(path)).signature_def
        else:
            data, is_text = path.read_bytes(), path.suffix == ".pbtxt"
            tf.import_graph_def(
                text_format.Parse(data, v1.GraphDef()) if is_text else v1.GraphDef.FromString(data), name=""
            )
        for entry, inputs in export.calls:
            if path.is_dir():
                feeds, fetches = tensor_names(signatures[entry].inputs), tensor_names(signatures[entry].outputs)
            else:
                feeds, fetches = ({name: f"{name}:0" for name in names} for names in (inputs, export.outputs))
            values = session.run(fetches, {feeds[name]: value for name, value in inputs.items()})
            arrays = {name: np.asarray(value) for name, value in values.items()}
            results.append({name: a.astype("S") if a.dtype == object else a for name, a in arrays.items()})
    return results


def export(name: str, folder: Path, is_large: bool) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    for library in (keras, tf_keras):
        library.backend.clear_session()
        library.utils.set_random_seed(1)
    made = MODELS[name](Workshop(folder, is_large, np.random.default_rng(list(name.encode()))))
    for number, ((_, inputs), expected) in enumerate(zip(made.calls, answers(folder, made), strict=True)):
        for stem, arrays in (("input", inputs), ("expected", expected)):
            np.savez(folder / f"{stem}{number}.npz", allow_pickle=False, **arrays)
    facts = {key: getattr(made, key) for key in ("file", "tags", "outputs", "keeps_state")}
    (folder / "calls.json").write_text(json.dumps({**facts, "entries": [entry for entry, _ in made.calls]}) + "\n")
