import json
from collections import Counter
from pathlib import Path

import openpyxl
import pytest

from prc_emo.retrieval.synthesis.write import scarce_first
from support import SMALL_MODEL, ChatServer, completion, json_lines, prompt_of, read_csv, write_csv

TURNS = [("=1+1 is what I said", "joy"), ("-so what", "anger"), ("@you, hello", "neutral")]
PLAN = "scenarios: [work]\nlabels: [joy, anger, neutral]\nsubtopics: 2\ndialogues: 1\nturns: 3"


def scripted(body, _):
    """Text that looks like formulas, and a second judge that never says anger."""
    prompt = prompt_of(body)
    if "subtopics" in prompt:
        return completion(json.dumps({"subtopics": ["A late report", "A new desk"]}))
    if "Situation" in prompt:
        turns = [{"text": f"{text} {'desk' in prompt}", "label": label} for text, label in TURNS]
        return completion(json.dumps({"turns": turns}))
    label = next(label for text, label in TURNS if text in prompt.splitlines()[-1])
    wrong = body["model"] == "second" and label == "anger"
    return completion(json.dumps({"label": "joy" if wrong else label}))


@pytest.fixture
def written(command):
    Path("plan.yaml").write_text(PLAN)
    with (server := ChatServer(scripted)).running() as llm:
        command("make-bank", "write", "mine", "--plan", "plan.yaml", *llm[1:])
        yield server, llm[1:]


def test_people_label_blind_sheets_and_only_unanimous_entries_stay(command, written, quick):
    for name in ("a.xlsx", "b.csv"):
        command("make-bank", "sheet", "mine", "-o", name)
    book, rows = openpyxl.load_workbook("a.xlsx"), read_csv(Path("b.csv"))
    cells = list(book.active.iter_rows(min_row=2, max_col=5))
    assert not any(row["label"] for row in rows) and not any(row[4].value for row in cells)
    assert [row["text"][:2] for row in rows[:3]] == ["'=", "'-", "'@"]
    assert cells[0][3].value.startswith("=1+1") and {row[3].data_type for row in cells} == {"s"}

    for row, label in zip(cells, ["Joy", "anger", "neutral "] * 2, strict=True):
        row[4].value = label
    book.save("a.xlsx")
    for row, label in zip(rows, ["joy", "other", "neutral", "joy", "angre", "joy"], strict=True):
        row["label"] = label
    write_csv(Path("b.csv"), rows)
    verify = ("make-bank", "verify", "mine", "a.xlsx", "b.csv")
    assert 'b.csv, row 6: label "angre"' in command(*verify, code=2).err
    rows[4]["label"] = "anger"
    write_csv(Path("b.csv"), rows[:-1])
    assert "lacks 1 of the utterances" in command(*verify, code=2).err
    write_csv(Path("b.csv"), rows[::-1])
    report = command(*verify).out
    # By chance they would agree on 5/18, so kappa is (12 - 5) / (18 - 5).
    assert "kept 4 of 6" in report and "66.7% (Cohen's kappa 0.54)" in report
    bank = json_lines(Path("mine/bank.jsonl"))
    assert [row["label"] for row in bank] == ["joy", None, "neutral", "joy", "anger", None]
    assert bank[0]["labelled_by"] == "people" and bank[0]["text"].startswith("=1+1")
    assert (
        "4 of 4 entries"
        in command("bank", *quick, "retrieval.k=1", "retrieval.sources=mine/bank.jsonl").err
    )
    assert (
        "may hold someone's answers"
        in command("make-bank", "sheet", "mine", "-o", "a.xlsx", code=2).err
    )


def test_two_llms_judge_and_the_next_round_aims_at_what_is_scarce(command, written):
    server, llm = written
    write = ("make-bank", "write", "mine", "--plan", "plan.yaml", *llm)
    assert "not verified yet" in command(*write, code=2).err
    for name, model in (("a", "first"), ("b", "second"), ("c", "first")):
        command("make-bank", "judge", "mine", "-o", f"{name}.csv", *llm, f"knowledge.model={model}")
    assert (
        "different judges" in command("make-bank", "verify", "mine", "a.csv", "c.csv", code=2).err
    )
    assert (
        "joy 2, anger 0, neutral 2" in command("make-bank", "verify", "mine", "a.csv", "b.csv").out
    )
    kept = [row for row in json_lines(Path("mine/bank.jsonl")) if row["label"]]
    assert {row["labelled_by"] for row in kept} == {"model"}
    assert "Round 2" in command(*write).out
    assert all("should show anger" in prompt for prompt in server.prompts[-2:])


def test_aims_even_out_the_labels():
    aims = scarce_first(Counter(joy=30, anger=10), ("joy", "anger", "fear"), 40, 1)
    assert Counter(aims) == {"fear": 25, "anger": 15}


def test_a_real_model_writes_and_judges(command):
    Path("plan.yaml").write_text(PLAN.replace("turns: 3", "turns: 2"))
    llm = [f"knowledge.model={SMALL_MODEL}", "knowledge.backend=transformers"]
    command("make-bank", "write", "mine", "--plan", "plan.yaml", *llm, "knowledge.sentences=1")
    command("make-bank", "judge", "mine", "-o", "a.csv", *llm)
    rows = read_csv(Path("a.csv"))
    assert rows and all(row["label"] in ("joy", "anger", "neutral") and row["text"] for row in rows)
