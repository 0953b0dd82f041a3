import json
import os
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM

from prc_emo.llm.vllm import process
from prc_emo.models.language import export
from prc_emo.models.language.manifest import LanguageManifest
from real_vllm import VLLM_ENVIRONMENT, vllm_server
from support import SMALL_MODEL, assert_same_predictions, chats, json_lines, write_csv


def predicted(command, model, run, *changes):
    out = command("predict", model, run / "data" / "test.jsonl", *changes).out
    return [json.loads(line) for line in out.splitlines()]


def test_the_adapter_is_exported_as_it_is(command, plain_run):
    out = command("export", plain_run / "model").out
    assert "--enable-lora --max-lora-rank 8" in out and "moves 0." in out
    name = "adapter_model.safetensors"
    assert Path("run-adapter", name).read_bytes() == (plain_run / "model" / name).read_bytes()
    assert "is not empty" in command("export", plain_run, code=2).err


@pytest.mark.parametrize("quantization", ["null", "nf4"])
def test_a_merged_model_has_16_bit_weights_and_needs_no_base(
    command, quick, tiny_model, quantization
):
    base = shutil.copytree(tiny_model, "base")
    command(
        "run", *quick, f"model.name={base}", f"model.quantization={quantization}", "train.epochs=6"
    )
    command("export", "run", "--merge", "-o", "merged")
    # What a merge must equal is the adapter on the base model's own weights, however it trained.
    expected = predicted(command, "run", Path("run"), "model.quantization=null")
    shutil.rmtree(base)
    assert {w.dtype for w in load_file("merged/model.safetensors").values()} == {torch.bfloat16}
    assert not hasattr(AutoModelForCausalLM.from_pretrained("merged").config, "quantization_config")
    found = predicted(command, "merged", Path("run"))
    assert [row["label"] for row in found] == [row["label"] for row in expected]
    assert len({row["label"] for row in found}) == 3
    assert_same_predictions(found, expected, 0.03)


def test_an_export_that_disagrees_is_not_written(command, plain_run, monkeypatch):
    original = export._merge

    def damaged(folder, manifest, draft):
        merged = original(folder, manifest, draft)
        weights = load_file(draft / "model.safetensors")
        weights["model.norm.weight"] *= -1
        save_file(weights, draft / "model.safetensors", {"format": "pt"})
        return merged

    monkeypatch.setattr(export, "_merge", damaged)
    assert "nothing was written" in command("export", plain_run, "--merge", code=2).err
    assert not list(Path().glob("*merged")) and not list(Path().glob(".export*"))


@pytest.mark.vllm
def test_vllm_scores_as_this_process_does(command, quick, tmp_path, monkeypatch):
    rows = chats((("train", 12), ("dev", 3), ("test", 6)))
    for number, row in enumerate(rows):
        # Labels of several tokens, and enough noise in them to keep probabilities off 0 and 1.
        label = row["label"] if number % 4 else "neutral"
        row["label"] = {"joy": "great joy", "anger": "great anger"}.get(label, label)
    write_csv(tmp_path / "chats.csv", rows)
    real = [*quick, f"model.name={SMALL_MODEL}", "prompt.chat=true", "train.learning_rate=0.0005"]
    command("run", *real)
    run = Path("run")
    expected = json_lines(run / "predictions.jsonl")

    def gap(found):
        ours, theirs = ([[*r["probabilities"].values()] for r in x] for x in (found, expected))
        return np.abs(np.subtract(ours, theirs)).max(1)

    adapter = Path(shutil.copytree("run/model", "untrained"), "adapter_model.safetensors")
    save_file({name: 0 * weight for name, weight in load_file(adapter).items()}, adapter)
    LanguageManifest.read(Path("run/model")).save(Path("untrained"))
    gaps = {"no adapter": gap(predicted(command, "untrained", run))}

    _, _, model, *options = shlex.split(command("export", run).out.splitlines()[-1])
    with vllm_server(model, *options) as address:
        server = f"scoring.base_url={address}"
        gaps["server"] = gap(predicted(command, run, run, server))
        manifest = Path("untrained/prc_emo.json")
        manifest.write_text(manifest.read_text().replace('"prc-emo-', '"another-'))
        assert "does not serve" in command("predict", "untrained", "chats.csv", server, code=2).err

    command("export", run, "--merge")
    monkeypatch.setattr(sys, "executable", os.environ["VLLM_PYTHON"])
    monkeypatch.setattr(process, "find_spec", bool)
    for name, value in VLLM_ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    engine = ["scoring.backend=vllm", "scoring.eager=true", "scoring.gpu_memory=0.3"]
    gaps["merged"] = gap(predicted(command, "run-merged", run, *engine))
    command("evaluate", *real, *engine)
    gaps["evaluate"] = gap(json_lines(run / "predictions.jsonl"))
    effect = gaps.pop("no adapter").mean()
    for name, found in gaps.items():
        assert 0 < found.mean() < effect / 10 and found.max() < 0.08, name
