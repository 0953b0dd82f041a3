"""The examples of docs/extending.md, as they are written there."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from prc_emo import EmotionRecognizer, UserError
from support import (
    ChatServer,
    assert_same_predictions,
    chats,
    json_lines,
    read_csv,
    stages_run,
    write_csv,
)

ROOT = Path(__file__).parent.parent
RUN = Path("run")


@pytest.fixture
def small(quick):
    """Writes the page's files and its data, and gives settings that make a run small."""
    page = (ROOT / "docs" / "extending.md").read_text(encoding="utf-8")
    for name, text in re.findall(r"(?s)`([\w./]+)`:\n\n```\w+\n(.*?)```", page):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    rows = chats((("train", 4), ("dev", 2), ("test", 2)))
    for number, row in enumerate(rows):
        row["channel"] = ("email", "phone", "chat")[number % 3]
        if row["split"] == "train":
            row["dialogue_id"] = "abcd"[int(row["dialogue_id"][-1])]
    write_csv(Path("chats.csv"), rows)
    return [*quick[2:], "model.quantization=null"]


def test_own_kinds_are_asked_for_shown_explained_and_exported(command, small, monkeypatch):
    server = ChatServer()
    with server.running() as llm:
        settings = ["mine.yaml", *small, *llm, "retrieval.sources=train"]
        command("run", *settings)
        shown = command("prompts", *settings, "--show", 1).out
        order = (
            r"(?s)\(About Ann.*Ann's mood: llm summary.*Underneath.*Wants: llm goal \w+ But: llm"
        )
        assert re.search(order, shown)
        assert any(prompt.endswith("What does Bob want now?\n") for prompt in server.prompts)
        asked = len(server.bodies)
        shutil.move("mine", "moved")  # the model has its own templates
        predict = ["predict", RUN, RUN / "data" / "test.jsonl", llm[-1], "--explain"]
        rows = list(map(json.loads, command(*predict).out.splitlines()))
        assert_same_predictions(rows, json_lines(RUN / "predictions.jsonl"))
        own = rows[0]["explanation"]["knowledge"]
        assert own["intent"]["goal"].startswith("llm goal") and list(own["mood"]) == ["summary"]
        command(*predict, "-o", "out.csv")
        assert read_csv(Path("out.csv"))[0]["intent.obstacle"] == own["intent"]["obstacle"]
        assert "cannot be set" in command(*predict, "knowledge.kinds.mood=null", code=2).err

        shutil.move("moved", "mine")
        command("export-knowledge", *settings, "-o", "all.jsonl")
        monkeypatch.setenv("PRC_EMO_CACHE", str(Path("other").absolute()))
        command("import-knowledge", *settings, "all.jsonl")
        off = command("prompts", *settings, "knowledge.kinds.mood=null", "--show", 1).out
        assert "mood:" not in off and "Wants:" in off and len(server.bodies) == asked


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("knowledge.kinds.intent.fields=goal", "needs the macro intent(goal) in recognition.jinja"),
        ("knowledge.kinds.aim={scope: turn, fields: [x]}", "needs the macro aim_task()"),
        ("knowledge.kinds.answer={scope: turn, fields: [x]}", '"answer" is taken'),
        ("data.extra_columns=channel", "has no effect"),
    ],
)
def test_a_kind_that_the_templates_lack_is_refused_before_any_work(command, small, change, cause):
    assert cause in command("run", "mine.yaml", *small, change, code=2).err and not RUN.exists()


def test_a_column_reaches_the_prompt_in_training_and_through_each_interface(command, small):
    command("run", "channel.yaml", *small)
    shown = command("prompts", "channel.yaml", *small, "--show", 2).out
    assert re.search(r"Ann \(by email\): Item.*\nBob \(by phone\): Item", shown)
    rows = [row for row in read_csv(Path("chats.csv")) if row["dialogue_id"] == "test0"]
    expected = json_lines(RUN / "predictions.jsonl")[: len(rows)]
    command("predict", RUN, write_csv(Path("new.csv"), rows), "-o", "out.jsonl")
    assert_same_predictions(json_lines(Path("out.jsonl")), expected)
    recognizer = EmotionRecognizer.from_pretrained(RUN)
    turns = [{"speaker": row["speaker"], "text": row["text"], "columns": row} for row in rows]
    assert_same_predictions(recognizer.predict([turns])[0], expected)
    conversation = recognizer.conversation()
    assert_same_predictions([conversation.add(**turn) for turn in turns], expected)
    assert "moves 0." in command("export", RUN).out

    with pytest.raises(UserError, match='lacks "channel"'):
        conversation.add("Ann", "Hello")
    bare = write_csv(Path("bare.csv"), chats())
    assert 'no column "channel"' in command("predict", RUN, bare, code=2).err
    leak = command("prepare", "channel.yaml", *small, "data.extra_columns=Label", code=2)
    assert "is the label" in leak.err


def test_own_difficulties_decide_the_buckets_and_a_change_makes_them_stale(command, small):
    settings = ["curriculum", "cpu", "data.path=chats.csv", *small]
    settings += ["curriculum.difficulty=hardness.csv"]

    def buckets():
        return {row["dialogue_id"]: row["bucket"] for row in read_csv(RUN / "curriculum.csv")}

    command(*settings)
    assert (buckets()["a"], buckets()["b"]) == ("2", "1")
    table = Path("hardness.csv")
    table.write_text("Dialogue ID;Difficulty\na;0,05\nb;0,9\nc;0,5\nd;0,7\nother;\n")
    assert stages_run(command(*settings)) == ["curriculum"]
    assert (buckets()["a"], buckets()["b"]) == ("1", "2")
    for rows, cause in {
        "a,1\nb,2": 'lacks 2 training dialogues, such as "c"',
        "a,hard": 'row 2: "hard" is not a number',
        "a,1\na,2": "two difficulties",
        'a,"1,250"': "is not a number",
    }.items():
        table.write_text(f"dialogue_id,difficulty\n{rows}\n")
        assert cause in command(*settings, code=2).err


def test_a_family_is_a_folder_and_a_registry_entry(command, small):
    package = shutil.copytree(ROOT / "pipeline", Path("source", "prc_emo"))
    shutil.copytree("pipeline", package, dirs_exist_ok=True)
    registry = package / "models" / "registry.py"
    entered = registry.read_text().replace("ClassicFamily(),", "LinearFamily(), ClassicFamily(),")
    registry.write_text(f"from .linear.family import LinearFamily\n{entered}")
    write_csv(Path("chats.csv"), chats())
    program = """from prc_emo.cli.app import app
for words in ("run linear.yaml output=run", "predict run run/data/test.jsonl -o out.jsonl"):
    app(words.split(), standalone_mode=False)"""
    path = os.pathsep.join(filter(None, ["source", os.environ.get("PYTHONPATH")]))
    subprocess.run(
        [sys.executable, "-c", program], env=os.environ | {"PYTHONPATH": path}, check=True
    )
    assert json.loads((RUN / "metrics.json").read_text())["test"]["accuracy"] > 0.8
    assert "a linear classifier on" in (RUN / "report.html").read_text(encoding="utf-8")
    assert_same_predictions(json_lines(Path("out.jsonl")), json_lines(RUN / "predictions.jsonl"))
    assert 'of the family "linear"' in command("predict", RUN, "chats.csv", code=2).err
