import json
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from peft import PeftModel
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM, AutoTokenizer

from prc_emo.data.dialogue import load_split
from prc_emo.models.language import trainer
from prc_emo.models.language.objective import Objective
from prc_emo.prompting.stage import load_prompts
from prc_emo.training import monitor
from prc_emo.training.plan import TrainingPlan, label_weights
from prc_emo.training.steps import Step, plan_steps
from support import SMALL_MODEL, UNSHARED, chats, json_lines, read_csv, save_tiny_model, write_csv

pytestmark = pytest.mark.usefixtures("no_figures")
RUN = Path("run")


def adapter(run=RUN):
    return load_file(Path(run) / "model" / "adapter_model.safetensors")


def history(run=RUN):
    return json.loads((Path(run) / "training.json").read_text())


@pytest.fixture
def consumed(monkeypatch):
    """What reaches the model in training: each pass's completions, as whole token sequences."""
    seen, original = [], trainer.log_likelihoods

    def watch(model, batch):
        assert model.training
        tokens, ends = batch.input_ids[0].tolist(), batch.ends.tolist()
        for node, target in zip(batch.columns.tolist(), batch.targets.tolist(), strict=True):
            seen.append((tuple(tokens[j] for j in range(node + 1) if node < ends[j]), target))
        return original(model, batch)

    monkeypatch.setattr(trainer, "log_likelihoods", watch)
    return seen


@given(st.lists(st.integers(1, 60), min_size=1, max_size=20), st.integers(1, 30), st.integers())
def test_steps_hold_each_utterance_once_an_epoch(sizes, per_step, seed):
    steps = plan_steps([[0], range(len(sizes))], sizes, per_step, seed)
    for epoch, count in ((1, sizes[0]), (2, sum(sizes))):
        assert sorted(e for s in steps if s.epoch == epoch for e in s.examples) == list(
            range(count)
        )
    assert all(0 < len(step.examples) <= 1.5 * per_step for step in steps)


@given(st.lists(st.integers(1, 60), min_size=2, max_size=20), st.integers(1, 30), st.integers())
def test_with_equal_steps_each_epoch_is_as_long_as_without_a_curriculum(sizes, per_step, seed):
    every = range(len(sizes))
    plain = plan_steps([every] * 3, sizes, per_step, seed)
    assert plan_steps([every] * 3, sizes, per_step, seed, equal=True) == plain
    steps = plan_steps([[0], [0, 1], every], sizes, per_step, seed, equal=True)
    assert [step.epoch for step in steps] == [step.epoch for step in plain]
    assert all(e < sizes[0] for step in steps if step.epoch == 1 for e in step.examples)
    assert steps[-1] == plain[-1]


def test_the_trainer_consumes_the_buckets_in_order_and_each_epoch_whole(command, quick, consumed):
    command("train", *quick, "curriculum.buckets=3", "train.epochs=4", "model.tokens_per_pass=64")
    buckets = {row["dialogue_id"]: int(row["bucket"]) for row in read_csv(RUN / "curriculum.csv")}
    owners = [buckets[d.id] for d in load_split(RUN, "train") for _ in d.targets]
    prompts = [tuple(prompt.tolist()) for prompt in load_prompts(RUN, "train")]
    assert set(owners) == {1, 2, 3}
    seen, orders = [prompt for prompt, _ in consumed], []
    for epoch in (1, 2, 3, 3):
        due = [prompt for prompt, bucket in zip(prompts, owners, strict=True) if bucket <= epoch]
        taken, seen = seen[: len(due)], seen[len(due) :]
        assert Counter(taken) == Counter(due)
        orders.append(taken)
    assert not seen and orders[2] != orders[3]


def test_soft_targets_reach_the_model_and_then_sharpen(command, quick, consumed):
    command(
        "train",
        *quick,
        "curriculum.schedule=uc",
        "curriculum.decay=0.01",
        "curriculum.decay_steps=1",
    )
    first, last = consumed[0][0], consumed[-1][0]
    assert consumed[1][0] == first and consumed[-2][0] != last


def test_the_loss_is_weighted_by_the_target_and_can_cover_the_prompt():
    prompts = [np.array([1, 2, 3], np.int32), np.array([1, 2, 3, 4, 5], np.int32)]

    def terms(weights, whole_prompt):
        plan = TrainingPlan([0, 1], [Step(1, [0, 1])], [np.array([[0.75, 0.25], [0, 1]])], weights)
        return Objective(prompts, [[7], [8, 9]], plan, whole_prompt).terms(0)

    completions, weights = terms([1, 1], whole_prompt=False)
    assert [c.tokens[-c.scored :].tolist() for c in completions] == [[7], [8, 9], [8, 9]]
    assert weights == [0.375, 0.125, 0.5]
    completions, weights = terms([1, 1], whole_prompt=True)
    assert [c.scored for c in completions] == [3, 4, 6]
    assert weights == pytest.approx([0.75 / 9.25, 0.25 / 9.25, 1 / 9.25])
    assert terms([2, 1], whole_prompt=False)[1] == [0.75, 0.25, 0.5]


def test_balance_weighs_rare_labels_up_and_keeps_the_mean():
    assert label_weights([0, 0, 0, 0, 1], 0) == [1, 1]
    assert label_weights([0, 0, 0, 0, 1], 0.5) == pytest.approx([5 / 6, 10 / 6])


@pytest.mark.parametrize(
    "changes", [[], ["model.quantization=nf4", "train.activation_checkpointing=true"]]
)
def test_training_learns_and_keeps_float32_weights(command, quick, changes):
    command("run", *quick, "train.epochs=12", "train.report_to=tensorboard", *changes)
    test = json.loads((RUN / "metrics.json").read_text())["test"]
    assert test["accuracy"] > max(0.7, test["majority"]["accuracy"])
    assert {weight.dtype for weight in adapter().values()} == {torch.float32}
    assert list((RUN / "tensorboard").rglob("events.*"))


@pytest.mark.parametrize("kind", UNSHARED)
def test_models_that_take_no_tree_go_through_the_whole_run(command, quick, tiny_model, kind):
    tokenizer = AutoTokenizer.from_pretrained(tiny_model)
    tokenizer.save_pretrained(save_tiny_model(kind, kind, len(tokenizer), **UNSHARED[kind]))
    command("run", *quick, f"model.name={kind}", "train.epochs=4")
    losses = [entry["loss"] for entry in history()["losses"]]
    assert losses[-1] < losses[0] - 1 and json_lines(RUN / "predictions.jsonl")


def test_the_epoch_that_is_best_on_dev_is_kept(command, quick, monkeypatch):
    def train(dev_scores, output):
        pending = iter(dev_scores)
        monkeypatch.setattr(monitor, "compute_metrics", lambda *_: {"weighted_f1": next(pending)})
        command("train", *quick, "train.epochs=3", f"output={output}")
        return history(output)["kept_epoch"], adapter(output)

    (a, middle), (b, again), (c, last) = map(train, ([1, 3, 2], [2, 3, 1], [1, 2, 3]), "abc")
    assert (a, b, c) == (2, 2, 3)
    assert all(torch.equal(middle[name], again[name]) for name in middle)
    assert not any(torch.equal(middle[name], last[name]) for name in middle)


def test_an_interrupted_run_resumes_to_the_weights_of_an_unbroken_one(
    command, quick, consumed, monkeypatch
):
    noisy = [*quick, "train.epochs=3", "train.lora_dropout=0.1", "train.neftune_alpha=5"]
    noisy += ["train.checkpoint_seconds=0", "curriculum.schedule=nested"]
    command("train", *noisy, "output=unbroken")
    whole, original = len(consumed), monitor.Monitor.on_save

    def interrupt(self, args, state, control, **_):
        if state.global_step == 9:  # the checkpoint is on disk, but not yet recorded
            raise KeyboardInterrupt
        original(self, args, state, control)

    with monkeypatch.context() as patch:
        patch.setattr(monitor.Monitor, "on_save", interrupt)
        command("train", *noisy, code=130)
    assert not (RUN / "model").exists()
    consumed.clear()
    assert "resuming after step 8" in command("train", *noisy).err
    assert 0 < len(consumed) < whole
    expected = adapter("unbroken")
    assert all(torch.equal(weight, expected[name]) for name, weight in adapter().items())
    assert history()["epochs"] == history("unbroken")["epochs"]
    assert not list(RUN.rglob("checkpoint-*"))


def test_a_loss_that_is_not_finite_stops_the_run(command, quick, tiny_model, tmp_path):
    broken = Path(shutil.copytree(tiny_model, tmp_path / "broken"))
    weights = load_file(broken / "model.safetensors")
    weights["model.norm.weight"] = torch.full((64,), torch.nan)
    save_file(weights, broken / "model.safetensors", {"format": "pt"})
    assert "loss is nan at step 1" in command("run", *quick, f"model.name={broken}", code=2).err
    assert not (RUN / "model").exists()


def test_plain_peft_generates_the_predicted_label(command, quick, tmp_path):
    rows = chats((("train", 8), ("dev", 1), ("test", 2)))
    for row in rows:
        row["label"] = row["label"].replace("joy", "great joy")
    write_csv(tmp_path / "chats.csv", rows)
    real = [f"model.name={SMALL_MODEL}", "prompt.chat=true", "train.learning_rate=0.001"]
    command("run", *quick, *real, "train.utterances_per_step=4", "train.epochs=3")
    base = AutoModelForCausalLM.from_pretrained(SMALL_MODEL, dtype=torch.float32)
    model = PeftModel.from_pretrained(base, RUN / "model")
    tokenizer = AutoTokenizer.from_pretrained(RUN / "model")
    predictions = json_lines(RUN / "predictions.jsonl")
    assert len({row["label"] for row in predictions}) > 1
    for prompt, row in zip(load_prompts(RUN, "test"), predictions, strict=True):
        inputs = tokenizer(tokenizer.decode(prompt.tolist()), return_tensors="pt")
        output = model.generate(**inputs, max_new_tokens=6, do_sample=False)
        assert tokenizer.decode(output[0, len(prompt) :]) == f" {row['label']}<|im_end|>"


def test_neftunes_noise_does_not_depend_on_the_size_of_a_pass(command, quick, monkeypatch):
    ratios, original = [], trainer.log_likelihoods

    def watch(model, batch):
        embeddings = model.get_input_embeddings()
        noise = embeddings(batch.input_ids) - embeddings.weight[batch.input_ids]
        ratios.append(noise.float().abs().mean().item() / (500 / (2048 * 64) ** 0.5 / 2))
        return original(model, batch)

    monkeypatch.setattr(trainer, "log_likelihoods", watch)
    command("train", *quick, "train.neftune_alpha=500", "train.epochs=1")
    assert ratios == pytest.approx([1] * len(ratios), abs=0.05) and len(ratios) > 3
