import json
import pickle
import subprocess
import sysconfig
from pathlib import Path

import numpy as np
import pytest

import chainrt

SEVEN = json.loads(Path(__file__).parents[2].joinpath("examples/digits/seven.json").read_text())


def test_a_quantized_program_is_saved_and_runs_in_the_command_of_the_wheel(tmp_path):
    program = chainrt.load("examples/digits/model.mlir")
    small, report = program.quantized(samples=[SEVEN], max_error=0.05)
    assert report.quantized > 0 and report.output_errors["digit"] == 0 < report.output_errors["confidence"] <= 0.05
    assert str(report).startswith("layers quantized: ")
    assert pickle.loads(pickle.dumps(small)).run(SEVEN)["digit"].tolist() == [7]

    small.save(tmp_path / "small.crt")
    command = [Path(sysconfig.get_path("scripts"), "chainrt"), "run", tmp_path / "small.crt"]
    printed = subprocess.check_output([*command, "--input", "examples/digits/seven.json"], text=True, env={})
    confidence = small.run(SEVEN)["confidence"].numpy()[0]
    assert np.float32(printed.split("[")[-1].rstrip("]\n")) == confidence != program.run(SEVEN)["confidence"].numpy()[0]


def test_wrong_options_are_refused(tmp_path):
    program = chainrt.load("examples/digits/model.mlir")
    with pytest.raises(chainrt.Error, match="must be int8 or bf16"):
        program.quantized("int3")
    with pytest.raises(chainrt.Error, match="only with samples"):
        program.quantized(max_error=0.1)
    with pytest.raises(TypeError, match="has no input 'picture'"):
        program.quantized(samples=[{"picture": [1.0]}])
    with pytest.raises(FileNotFoundError, match="cannot write"):
        program.save(tmp_path / "absent" / "model.crt")
