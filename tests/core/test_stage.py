from pathlib import Path

import pytest

from prc_emo.core.stage import StageInputs


def test_a_stage_reads_only_what_it_declares():
    inputs = StageInputs(Path("run"), ("data/train.jsonl", "bank"), "data/train.jsonl")
    assert inputs / "bank/index" == Path("run/bank/index")
    for name in ("data/test.jsonl", "data", "banker"):
        with pytest.raises(AssertionError, match="does not declare"):
            inputs / name
