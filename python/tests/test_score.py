import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import chainrt

PROGRAM = Path("examples/race.mlir")


def test_a_bad_record_stops_the_job_unless_it_is_skipped(tmp_path):
    records, output = tmp_path / "in.csv", tmp_path / "out.jsonl"
    records.write_text("id,amount\na,1\nb,many\n")
    program = chainrt.load(PROGRAM)
    with pytest.raises(chainrt.Error, match='line 3: column "amount"'):
        program.score(records, output, entry="deposit", keep="id")
    assert not output.exists()

    scored = program.score(records, output, entry="deposit", keep="id", skip_bad_records=True)
    assert (scored.records, len(scored.skipped)) == (1, 1)
    assert json.loads(output.read_text())["id"] == "a"


def test_arrays_are_cast_on_request():
    results = chainrt.load(PROGRAM, cast=True).run("deposit", amount=np.array(2.0))
    assert results["arr_0"].tolist() in (100, 102)  # The program has a race.


def test_the_highest_version_is_loaded(tmp_path):
    for version, model in (("9", "jax_callback"), ("10", "jax_encoder")):
        shutil.unpack_archive(f"tests/data/models/{model}.zip", tmp_path / model)
        shutil.move(tmp_path / model / "model", tmp_path / version)
    assert list(chainrt.load(tmp_path).signatures["serving_default"].inputs) == ["ids"]
