import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from prc_emo.assessment.learnt import learnt_turns
from prc_emo.assessment.threshold import FEWEST, lowest_threshold
from prc_emo.data.spreadsheet import write_sheet
from prc_emo.metrics.predictions import Prediction, save_predictions
from support import chats, dialogue, json_lines, read_csv, stages_run, without, write_csv

NEW = [row | {"text": f"Now {row['text']}"} for row in without(chats((("new", 12),)), "split")]


def metrics(folder):
    return json.loads(Path(folder, "metrics.json").read_text())


def flat(value, path=""):
    if isinstance(value, dict):
        return {k: v for key, x in value.items() for k, v in flat(x, f"{path}/{key}").items()}
    return {path: str(value) if isinstance(value, list) else value}


def test_a_runs_own_test_split_gets_the_runs_own_metrics(command, plain_run, full_run):
    for run, *settings in ([plain_run], full_run):
        command("score", run, run.parent / "chats.csv", *settings, "-o", "scores")
        assert flat(metrics("scores")) == pytest.approx(flat(metrics(run)), abs=1e-3)
    test, rows = metrics("scores")["test"], json_lines(Path("scores/predictions.jsonl"))
    for gold, row in test["confusion"].items():
        assert row == {x: sum((r["gold"], r["label"]) == (gold, x) for r in rows) for x in row}
    assert "is a run" in command("score", plain_run, "x.csv", "-o", plain_run, code=2).err


def test_other_labels_and_learnt_turns_are_counted_and_left_out(command, plain_run):
    names = {"joy": "Joyful", "anger": "mad", "neutral": "peaceful"}
    learnt = [row for row in without(chats(), "split") if row["dialogue_id"] in ("train0", "dev0")]
    rows = [row | {"label": names[row["label"]]} for row in NEW + learnt]
    write_csv(Path("other.csv"), rows)
    out = command("score", plain_run, "other.csv", "-o", "scores").out
    found, shared = metrics("scores"), [row for row in NEW if row["label"] != "neutral"]
    assert found["left_out"] == {
        "learnt": sum(row["label"] != "neutral" for row in learnt),
        "checked": True,
        "labels": {"peaceful": sum(row["label"] == "peaceful" for row in rows)},
    }
    scored = json_lines(Path("scores/predictions.jsonl"))
    assert [(r["text"], r["gold"]) for r in scored] == [(r["text"], r["label"]) for r in shared]
    assert "as the model learnt from them" in out and "peaceful" in out
    assert "No leak was found" in Path("scores/report.html").read_text()
    source = plain_run.parent / "chats.csv"
    assert "No turn is left" in command("score", plain_run, source, "--split", "train", code=2).err
    command("score", shutil.copytree(plain_run / "model", "alone"), "other.csv", "-o", "scores")
    assert "A leak cannot be ruled out" in Path("scores/report.html").read_text()


def test_a_learnt_scene_is_known_inside_another_dialogue():
    scene = ["A|Where did you put it?|joy", "B|In the shed.|joy", "A|Oh.|joy"]
    other = dialogue("C|Oh.|joy", *scene[:2], "C|Something else entirely|joy")
    assert learnt_turns([other], [dialogue(*scene), dialogue(scene[2])]) == [{1, 2}]


def test_another_systems_predictions_are_scored_and_compared(command, plain_run):
    theirs = [row | {"gpt": row["label"].upper() + "."} for row in NEW]
    theirs[0]["gpt"], theirs[1]["gpt"] = "", "It is hard to say"
    write_csv(Path("gold.csv"), theirs)
    assert "--column" in command("score", "gold.csv", "gold.csv", code=2).err
    command("score", "gold.csv", "gold.csv", "--column", "gpt", "-o", "theirs")
    assert metrics("theirs")["test"]["accuracy"] == pytest.approx(1 - 2 / len(NEW))
    assert metrics("theirs")["test"]["macro_f1"] > 0.9
    command("score", plain_run, "gold.csv", "-o", "ours")
    write_csv(Path("titled.csv"), [{k.title(): v for k, v in row.items()} for row in NEW])
    for name in ("out.xlsx", "out.jsonl"):
        command("predict", plain_run, "titled.csv", "-o", name)
        command("score", name, "gold.csv", "-o", "from-file")
        assert metrics("from-file")["test"]["confusion"] == metrics("ours")["test"]["confusion"]
    out = command("compare", "theirs", "ours", "-o", "changes.csv").out
    right = [row["label"] == row["gold"] for row in json_lines(Path("ours/predictions.jsonl"))]
    fixes, breaks = sum(right[:2]), right[2:].count(False)
    assert fixes and f"B fixes {fixes} turns" in out and f"B breaks {breaks} turns" in out
    assert sorted(r["change"] for r in read_csv(Path("changes.csv"))) == (
        ["breaks"] * breaks + ["fixes"] * fixes
    )
    write_csv(Path("ids.csv"), [row | {"dialogue_id": f"x{row['dialogue_id']}"} for row in NEW])
    assert "same dialogue ids" in command("score", "ids.csv", "gold.csv", code=2).err


def test_cross_validation_scores_each_dialogue_once_and_out_of_its_training(command, quick):
    settings = [*quick, "train.epochs=1", "--folds", "3", "-o", "folds"]
    assert "test split of its own" in command("cross-validate", *settings, code=2).err
    command("cross-validate", *settings, "data.columns.split=none")
    texts = [row["text"] for row in json_lines(Path("folds/predictions.jsonl"))]
    assert sorted(texts) == sorted(row["text"] for row in chats())
    for fold in Path("folds").glob("fold-*"):
        train, dev, test = (
            {row["dialogue_id"] for row in json_lines(fold / "data" / f"{split}.jsonl")}
            for split in ("train", "dev", "test")
        )
        assert len(test) > 5 and not test & (train | dev)
    assert metrics("folds")["test"]["utterances"] == len(texts)
    assert not stages_run(command("cross-validate", *settings, "data.columns.split=none"))


@given(
    st.lists(st.tuples(st.integers(1, 9), st.booleans()), min_size=1, max_size=60),
    st.floats(0.1, 1),
)
def test_the_threshold_finds_most_among_those_that_are_precise_enough(rows, precision):
    shares, right = np.array([s / 10 for s, _ in rows]), np.array([r for _, r in rows])
    counts = [
        above.sum()
        for above in (shares >= cut for cut in shares)
        if above.sum() >= FEWEST and right[above].sum() >= precision * above.sum()
    ]
    assert (shares >= lowest_threshold(shares, right, precision)).sum() == max(counts, default=0)


def test_a_threshold_is_judged_on_other_turns_and_then_used(command, plain_run):
    def rows(is_anger):
        shares = np.linspace(0.005, 0.995, 100).tolist()
        return [
            Prediction(
                **{"dialogue_id": str(n), "turn": 0, "speaker": "A", "text": "x", "label": "joy"},
                gold="anger" if is_anger(p) else "joy",
                probabilities={"anger": p, "joy": 1 - p},
            )
            for n, p in enumerate(shares)
        ]

    save_predictions(Path("a"), "test", rows(lambda p: p > 0.8))
    assert "precision 9" in command("threshold", "a", "anger", "--precision", "0.95").out
    save_predictions(Path("a"), "dev", rows(lambda p: p > 0.6))
    out = command("threshold", "a", "Anger", "--precision", "1").out
    assert "precision 50%" in out and "recall 100%" in out and "below the 100%" in out
    settings = re.findall(r"threshold\.\S+", out)
    assert settings == ["threshold.label=anger", "threshold.probability=0.6"]
    write_csv(Path("new.csv"), NEW)
    command("predict", plain_run, "new.csv", "-o", "plain.jsonl")
    cut = np.quantile([r["probabilities"]["anger"] for r in json_lines(Path("plain.jsonl"))], 0.21)
    command(
        "predict",
        plain_run,
        "new.csv",
        "-o",
        "cut.jsonl",
        settings[0],
        f"threshold.probability={cut}",
    )
    for row in json_lines(Path("cut.jsonl")):
        assert (row["label"] == "anger") == (row["probabilities"]["anger"] >= cut)


def test_a_sheet_with_part_of_a_dialogue_meets_the_right_predictions(command):
    said = [("ok", "joy"), ("@bob hi", "joy"), ("-_-", "anger"), ("ok", "anger")]
    rows = [{"chat": 1, "who": "A", "text": text, "label": label} for text, label in said]
    write_csv(Path("theirs.csv"), rows)
    write_sheet(Path("sheet.csv"), list(rows[0]), [list(row.values()) for row in rows[1:]])
    command("score", "theirs.csv", "sheet.csv", "-o", "scores")
    found = json_lines(Path("scores/predictions.jsonl"))
    assert [row["label"] for row in found] == ["joy", "anger", "anger"]


def test_what_an_earlier_model_learnt_is_left_out_or_said_to_be_unknown(command, quick, plain_run):
    shutil.copytree(plain_run, "first")
    write_csv(Path("chats.csv"), NEW)
    write_csv(Path("both.csv"), without(chats(), "split"))
    for name, setting in (("heir", "model.name=first"), ("student", "teacher.run=first")):
        command("train", *quick, "train.epochs=1", setting, f"output={name}")
        command("score", name, "both.csv", "-o", "scores")
        held_out = [row for row in chats() if row["split"] == "test"]
        assert metrics("scores")["test"]["utterances"] == len(held_out)
    shutil.rmtree("first")
    assert "not all at hand" in command("score", "student", "both.csv", "-o", "scores").out
