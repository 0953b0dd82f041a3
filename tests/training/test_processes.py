"""Training as real processes: two at once, killed, and on a full disk."""

import errno
import json
import os
import random
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file

from prc_emo.core import storage
from prc_emo.core.distributed import ProcessGroup
from prc_emo.core.storage import digests
from prc_emo.training import monitor
from support import assert_same_predictions, json_lines, stages_run

# In bfloat16, rounding would hide a gradient that is slightly wrong.
IN_FLOAT32 = """import torch
torch.cpu.get_capabilities = dict
from prc_emo.cli import main
main()
"""
TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2", "--nnodes", "1"]
LOOPBACK = ["--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0", "--local-addr", "127.0.0.1"]


def weights(run):
    return load_file(Path(run, "model", "adapter_model.safetensors"))


@given(st.lists(st.integers()), st.integers(1, 9))
def test_a_process_group_shares_out_every_item_once(items, size):
    assert [item for rank in range(size) for item in ProcessGroup(rank, size).shard(items)] == items


def test_two_processes_give_the_loss_and_scores_of_one(quick):
    """A step of three utterances has uneven shares, and a step of one leaves a share empty."""
    settings = [*quick, "train.utterances_per_step=2", "train.learning_rate=0.001"]
    settings += ["model.tokens_per_pass=64", "train.checkpoint_seconds=1", "data.limit=8"]
    Path("main.py").write_text(IN_FLOAT32)
    # In processes of their own: CUDA reads this variable once, and later tests need the GPU.
    on_cpu = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    alone = [sys.executable, "main.py", "run", *settings, "output=one"]
    subprocess.run(alone, env=on_cpu, check=True, timeout=600)
    launch = [*TORCHRUN, *LOOPBACK, "main.py", "run", *settings, "output=two"]
    done = subprocess.run(launch, env=on_cpu, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("prepare: running") == done.stdout.count("test, by label") == 1
    one, two = (json.loads(Path(run, "training.json").read_text()) for run in ("one", "two"))
    for part in ("losses", "epochs"):
        assert two[part] == [pytest.approx(entry, abs=1e-3) for entry in one[part]]
    torch.testing.assert_close(weights("two"), weights("one"), atol=1e-4, rtol=0)
    one, two = (json.loads(Path(run, "metrics.json").read_text())["test"] for run in ("one", "two"))
    assert (two["weighted_f1"], two["utterances"]) == (one["weighted_f1"], one["utterances"])
    found, expected = (json_lines(Path(run, "predictions.jsonl")) for run in ("two", "one"))
    assert_same_predictions(found, expected, 1e-3)


def test_other_commands_refuse_a_launcher(command, monkeypatch):
    for name, value in {"LOCAL_RANK": "0", "RANK": "0", "WORLD_SIZE": "2"}.items():
        monkeypatch.setenv(name, value)
    assert "is for one process" in command("predict", "model", "chats.csv", code=2).err


def test_training_killed_twice_ends_with_the_weights_of_an_unbroken_run(command, quick):
    settings = [*quick, "train.epochs=6", "train.lora_dropout=0.1", "train.neftune_alpha=5"]
    settings += ["train.checkpoint_seconds=0"]
    command("train", *settings, "output=unbroken")

    def step():
        files = Path("run").glob(".stages/train-*/.checkpoints/progress.json")
        return sum(json.loads(file.read_text())["step"] for file in files)

    for goal in (3, 15):
        with subprocess.Popen([sys.executable, "-m", "prc_emo", "train", *settings]) as process:
            while step() < goal:
                assert process.poll() is None
                time.sleep(0.005)
            time.sleep(random.Random(goal).random() / 20)
            process.kill()
    assert "resuming after step" in command("train", *settings).err
    torch.testing.assert_close(weights("run"), weights("unbroken"), atol=0, rtol=0)


@pytest.mark.parametrize(("module", "name"), [(monitor, "save_file"), (storage, "sync")])
def test_a_full_disk_gets_a_message_and_harms_no_finished_stage(
    command, quick, monkeypatch, module, name
):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    command("run", *quick)
    before = digests(Path("run"), ["."])
    with monkeypatch.context() as patch:
        patch.setattr(module, name, full)
        assert "is full" in command("run", *quick, "seed=1", code=2).err
    assert digests(Path("run"), before).items() == before.items()
    assert stages_run(command("run", *quick)) == []


def test_running_out_of_memory_says_what_to_change(command, quick, monkeypatch):
    monkeypatch.setattr(monitor.Monitor, "on_step_end", lambda *_, **__: torch.empty(2**50))
    assert "model.tokens_per_pass=1024" in command("train", *quick, code=2).err
