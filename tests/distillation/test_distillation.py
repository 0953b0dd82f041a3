import json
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
from support import chats, dialogue, json_lines, stages_run, write_csv

RUN = Path("run")


def unlabelled(rows):
    return [{name: row[name] for name in row if name not in ("label", "split")} for row in rows]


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
