"""Optional inputs, signatures that cannot run, and random numbers after a fork."""

import os
import zipfile

import numpy as np
import pytest

import chainrt


def test_a_default_may_be_left_out_and_a_signature_without_a_kernel_fails_alone(tmp_path):
    with zipfile.ZipFile("tests/data/models/labeller.zip") as archive:
        archive.extractall(tmp_path)
    program = chainrt.load(tmp_path / "model")
    for call in range(2):
        labels = program.run(dict(np.load(tmp_path / f"input{call}.npz")))["labels"]
        assert labels.numpy().tolist() == np.load(tmp_path / f"expected{call}.npz")["labels"].tolist()
    with pytest.raises(chainrt.Error, match=r"there is no kernel for 'tf\.MatrixSquareRoot'"):
        program.run("root", x=np.eye(2, dtype="f"))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_children_draw_their_own_numbers():
    def draw():
        return chainrt.ops.RandomUniform([4], dtype="float32").numpy().tobytes()

    drawn = {draw()}
    for _ in range(3):
        reader, writer = os.pipe()
        if (child := os.fork()) == 0:
            try:
                os.write(writer, draw())
            finally:
                os._exit(0)
        os.close(writer)
        drawn.add(os.read(reader, 16))
        os.close(reader)
        os.waitpid(child, 0)
    assert len(drawn | {draw()}) == 5
