import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from prc_emo.distillation.leaks import HeldOut
from prc_emo.models.language.objective import Objective
from prc_emo.prompting.builder import PromptBuilder
from prc_emo.training.plan import TeacherTargets, TrainingPlan
from prc_emo.training.steps import Step
from support import chats, dialogue, json_lines, stages_run, without, write_csv

RUN = Path("run")


def unlabelled(rows):
    return without(rows, "label", "split")


def test_the_target_mixes_the_gold_label_with_the_teachers_probabilities():
    prompts = [np.array([1], np.int32)] * 2
    teacher = TeacherTargets(np.array([[0.6, 0.4], [0.2, 0.8]]), np.array([0.5, 0]))
    plan = TrainingPlan([0, 1], [Step(1, [0, 1])], [np.eye(2)], [1, 1], teacher)
    _, weights = Objective(prompts, [[7], [8]], plan, whole_prompt=False).terms(0)
    assert weights == pytest.approx([0.4, 0.1, 0.1, 0.4])


def test_a_student_learns_from_the_teacher_alone(command, quick, plain_run, tmp_path):
    """Its own training labels are all wrong, and count for nothing."""
    wrong = {"joy": "anger", "anger": "neutral", "neutral": "joy"}
    rows = [r | {"label": wrong[r["label"]]} if r["split"] == "train" else r for r in chats()]
    write_csv(tmp_path / "chats.csv", rows)
    command("run", *quick, f"teacher.run={plain_run}", "teacher.gold_share=0", "train.epochs=12")
    assert json.loads((RUN / "metrics.json").read_text())["test"]["accuracy"] > 0.7


def test_unlabelled_dialogues_join_but_held_out_ones_do_not(command, quick, full_run):
    teacher, llm = full_run
    new = [row | {"text": f"New: {row['text']}"} for row in chats((("new", 3),))]
    grown = [row | {"dialogue_id": "grown"} for row in chats() if row["dialogue_id"] == "test0"]
    write_csv(Path("all.csv"), unlabelled([*chats(), *new, *grown, grown[0] | {"text": "Bye"}]))
    student = [*quick, f"teacher.run={teacher}", f"teacher.{llm}", "teacher.unlabelled=all.csv"]
    command("run", *student, "retrieval.k=1")
    own = [row["text"] for row in chats() if row["split"] == "train"]
    taught = json_lines(RUN / "teacher" / "train.jsonl")
    assert [row["text"] for row in taught] == own + [row["text"] for row in new]
    shares = load_file(RUN / "teacher" / "targets.safetensors")["gold_shares"]
    assert shares.tolist() == [0.5] * len(own) + [0] * len(new)
    assert json.loads((RUN / "training.json").read_text())["epochs"][-1]["utterances"] == len(
        taught
    )
    assert len(json_lines(RUN / "model" / "bank" / "entries.jsonl")) == len(own)
    assert (
        f"{len(new)} of the training set's utterances are model-labelled"
        in (RUN / "model/README.md").read_text()
    )
    command("predict", RUN, "all.csv")  # with no knowledge server
    again = command("run", *student, "retrieval.k=1", "seed=1")
    assert stages_run(again) == ["train", "evaluate"]
    command("run", *quick)
    assert not (RUN / "teacher").exists()


def test_a_held_out_dialogue_is_known_in_another_shape():
    hello, lines = "A|Hello, how can I help you today?|", ["B|It broke|", "A|Did it fall down?|"]
    held_out = HeldOut([dialogue(hello, *lines, "B|No|", name="t")], [dialogue(hello, "B|Bye|")])
    assert held_out.resembles(dialogue("A|Chat started|", hello, *lines))
    assert held_out.resembles(dialogue("B|It broke|", "A|Edited|", name="t"))
    assert not held_out.resembles(dialogue(hello, "B|No|"))


def test_a_teacher_does_not_retrieve_the_turns_that_it_labels(
    command, quick, full_run, monkeypatch
):
    shown, original = [], PromptBuilder.prompt

    def watch(self, dialogue, target, notes, examples):
        shown.extend(e.text in {turn.text for turn in dialogue.turns} for e in examples)
        return original(self, dialogue, target, notes, examples)

    monkeypatch.setattr(PromptBuilder, "prompt", watch)
    command("teacher", *quick, f"teacher.run={full_run[0]}", f"teacher.{full_run[1]}")
    assert shown and not any(shown)


def test_a_teacher_whose_data_changed_after_training_is_refused(command, quick, plain_run):
    shutil.copytree(plain_run, "big")
    command("prepare", *quick, "output=big", "data.limit=2")
    assert "other data than" in command("teacher", *quick, "teacher.run=big", code=2).err


def test_held_out_groups_stay_out(command, quick, plain_run, tmp_path):
    write_csv(tmp_path / "chats.csv", [row | {"customer": row["dialogue_id"]} for row in chats()])
    new = [{"dialogue": c, "speaker": "A", "text": c, "customer": c} for c in ("test1", "train1")]
    student = [f"teacher.run={plain_run}", f"teacher.unlabelled={write_csv(Path('new.csv'), new)}"]
    command("teacher", *quick, *student, "data.columns.group=customer")
    texts = {row["text"] for row in json_lines(RUN / "teacher" / "train.jsonl")}
    assert "train1" in texts and "test1" not in texts


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"split": {"train": "test", "test": "train"}}, "would leak"),
        ({"label": {"joy": "glee"}}, "must be the same"),
    ],
)
def test_an_unfit_teacher_is_refused(command, quick, plain_run, tmp_path, change, cause):
    [(column, renamed)] = change.items()
    rows = [row | {column: renamed.get(row[column], row[column])} for row in chats()]
    write_csv(tmp_path / "chats.csv", rows)
    assert cause in command("run", *quick, f"teacher.run={plain_run}", code=2).err


def test_a_student_needs_no_gold_label_and_claims_no_accuracy(command, quick, plain_run, tmp_path):
    rows = [row | {"text": f"Now {row['text']}"} for row in chats((("new", 30),))]
    write_csv(tmp_path / "chats.csv", unlabelled(rows))
    shutil.copytree(plain_run, "big")
    outcome = command("run", *quick, "teacher.run=big", "train.epochs=8")
    taught = {s: json_lines(RUN / "teacher" / f"{s}.jsonl") for s in ("train", "dev", "test")}
    assert sorted(row["text"] for part in taught.values() for row in part) == sorted(
        row["text"] for row in rows
    )
    assert all(part and all(row["model_labelled"] for row in part) for part in taught.values())
    assert not any((RUN / name).exists() for name in ("metrics.json", "report.html"))
    assert json.loads((RUN / "agreement.json").read_text())["utterances"] == len(taught["test"])
    for text in (outcome.out + outcome.err, (RUN / "model/README.md").read_text()):
        assert "agreement" in text and not re.search("[Aa]ccuracy|_f1|F1|dev score", text)
    # It saw these texts, but none of their gold labels, so all of them count.
    command(
        "teacher",
        *quick,
        f"data.path={write_csv(Path('gold.csv'), without(rows, 'split'))}",
        "teacher.run=run",
        "output=next",
    )
    command("score", RUN, "gold.csv", "-o", "scores")
    test = json.loads(Path("scores/metrics.json").read_text())["test"]
    assert test["utterances"] == len(rows) and test["accuracy"] > 0.6
    shutil.rmtree("big")
    assert "agreement" in command("evaluate", RUN, "--again").out


def test_a_label_map_adds_up_the_teachers_probabilities(command, quick, plain_run, tmp_path):
    command("teacher", *quick, f"teacher.run={plain_run}")
    anger, joy, neutral = load_file(RUN / "teacher" / "targets.safetensors")["probabilities"].T
    write_csv(
        tmp_path / "chats.csv",
        [row | {"label": "bad" if row["label"] == "anger" else "fine"} for row in chats()],
    )
    student = [*quick, f"teacher.run={plain_run}"]
    for neutral_is, fine in (("fine", joy + neutral), ("null", joy / (anger + joy))):
        mapping = f"teacher.label_map={{anger: bad, Joy: fine, neutral: {neutral_is}}}"
        command("teacher", *student, mapping)
        found = load_file(RUN / "teacher" / "targets.safetensors")["probabilities"]
        np.testing.assert_allclose(found, np.transpose([1 - fine, fine]), atol=1e-6)
    assert '"glee" is not one' in command("run", *student, "teacher.label_map.glee=x", code=2).err
