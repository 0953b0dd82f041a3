"""data.speakers: some speakers' turns are trained on, labelled and scored. The rest are context."""

import json
from pathlib import Path

from prc_emo import EmotionRecognizer
from support import assert_same_predictions, chats, json_lines, read_csv, write_csv


def test_only_the_chosen_speakers_count_and_the_model_remembers(command, quick, tmp_path):
    rows = [row | {"label": "n.a. (agent)"} if row["speaker"] == "Bob" else row for row in chats()]
    write_csv(tmp_path / "chats.csv", rows)
    settings = [*quick, "data.labels=anger,joy,neutral"]
    assert (
        "Its speakers are Ann, Bob" in command("run", *settings, "data.speakers=Ann,Al", code=2).err
    )
    command("run", *settings, "data.speakers=ANN")
    own = {
        s: [r for r in rows if (r["split"], r["speaker"]) == (s, "Ann")] for s in ("train", "test")
    }
    assert json.loads(Path("run/training.json").read_text())["utterances"] == len(own["train"])
    assert [r["text"] for r in json_lines(Path("run/predictions.jsonl"))] == [
        r["text"] for r in own["test"]
    ]
    assert "Bob:" in command("prompts", *settings, "data.speakers=ANN", "--show", "9").out

    command("predict", "run", "chats.csv", "-o", "out.csv", "--by-conversation", "by.csv")
    assert [bool(r["label"]) for r in read_csv(Path("out.csv"))] == [
        r["speaker"] == "Ann" for r in rows
    ]
    assert {row["speaker"] for row in read_csv(Path("by.csv"))} == {"Ann"}
    command("predict", "run", "chats.csv", "-o", "all.csv", "data.speakers=null")
    assert all(row["label"] for row in read_csv(Path("all.csv")))
    write_csv(Path("new.csv"), [rows[0] | {"speaker": "Cy"}])
    assert "no turn by ann" in command("predict", "run", "new.csv", code=2).err

    turns = [("ann", "Item 1 is wonderful"), ("Bob", "Good"), ("ann", "Item 2 is outrageous")]
    recognizer = EmotionRecognizer.from_pretrained("run")
    [found], conversation = recognizer.predict([turns]), recognizer.conversation()
    live = [conversation.add(*turn) for turn in turns]
    assert [row.turn for row in found] == [0, 2] and live[1] is None
    assert_same_predictions(live[::2], found)
    [everyone] = EmotionRecognizer.from_pretrained("run", {"data.speakers": None}).predict([turns])
    assert_same_predictions(everyone[::2], found)


def test_any_model_can_be_told_whose_turns_to_label_and_score(command, plain_run):
    source = plain_run.parent / "chats.csv"
    command("score", plain_run, source, "data.speakers=Bob", "-o", "scores")
    expected = [r for r in json_lines(plain_run / "predictions.jsonl") if r["speaker"] == "Bob"]
    assert_same_predictions(json_lines(Path("scores/predictions.jsonl")), expected)
