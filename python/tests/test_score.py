import json
from pathlib import Path

import pytest

import chainrt

PROGRAM = Path(__file__).resolve().parents[2] / "examples/race.mlir"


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
