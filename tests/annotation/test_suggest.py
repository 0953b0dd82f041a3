from collections import Counter
from pathlib import Path

import numpy as np
import openpyxl
from hypothesis import given
from hypothesis import strategies as st

from prc_emo.annotation.selection import most_useful
from support import chats, dialogue, json_lines, read_csv, without, write_csv

ROWS = [row | {"text": f"=Now {row['text']}"} for row in chats((("new", 60),))]
GOLD = {row["text"]: row["label"] for row in ROWS}


def filled(path):
    """Fill a workbook in as a person would, and give its rows."""
    book = openpyxl.load_workbook(path)
    header, *rows = book.active.iter_rows()
    rows = [dict(zip((cell.value for cell in header), row, strict=True)) for row in rows]
    for row in rows:
        assert row["text"].data_type == "s"
        if row["todo"].value:
            assert not row["label"].value
            row["label"].value = GOLD[row["text"].value].title()
    assert book.active.data_validations.dataValidation[0].formula1 == '"anger,joy,neutral"'
    book.save(path)
    return [{name: cell.value for name, cell in row.items()} for row in rows]


def test_a_filled_sheet_trains_and_a_second_round_keeps_it(command, quick, plain_run):
    write_csv(Path("raw.csv"), without(ROWS, "label", "split"))
    command("suggest", plain_run, "raw.csv", "-n", "40", "-o", "one.xlsx")
    first = filled("one.xlsx")
    asked = [row for row in first if row["todo"]]
    assert Counter(row["split"] for row in asked) == {"train": 28, "test": 12}
    shown = {(row["dialogue_id"], row["turn"]) for row in first}
    assert all((r["dialogue_id"], turn) in shown for r in asked for turn in range(r["turn"]))
    assert (
        "may hold labels" in command("suggest", plain_run, "raw.csv", "-o", "one.xlsx", code=2).err
    )
    command("init", "one.xlsx")
    command("run", *quick, "data.path=one.xlsx")
    tested = {row["text"] for row in json_lines(Path("run/predictions.jsonl"))}
    assert tested == {row["text"] for row in asked if row["split"] == "test"}

    command("suggest", "run", "raw.csv", "-n", "20", "--after", "one.xlsx", "-o", "two.xlsx")
    second = filled("two.xlsx")
    labelled = {row["text"]: row["split"] for row in second if row["label"]}
    assert (
        len(labelled) == 60 and labelled.items() >= {r["text"]: r["split"] for r in asked}.items()
    )
    write_csv(Path("other.csv"), without(chats(), "label", "split"))
    error = command("suggest", "run", "other.csv", "--after", "two.xlsx", "-o", "x.csv", code=2).err
    assert "would be lost" in error


def test_the_test_turns_do_not_depend_on_the_model(command, plain_run, full_run):
    write_csv(Path("raw.csv"), without(ROWS, "label", "split"))
    chosen = []
    for number, (run, *settings) in enumerate(([plain_run], full_run)):
        command("suggest", run, "raw.csv", *settings, "-n", "30", "-o", f"{number}.csv")
        rows = [row for row in read_csv(Path(f"{number}.csv")) if row["todo"]]
        chosen.append([[r["text"] for r in rows if r["split"] == s] for s in ("train", "test")])
    assert chosen[0][1] == chosen[1][1] and chosen[0][0] != chosen[1][0]


@given(st.lists(st.lists(st.sampled_from("abc"), min_size=1), min_size=1), st.integers(0, 30))
def test_as_many_distinct_turns_as_are_asked_for(texts, count):
    dialogues = [dialogue(*(f"A|{text}|" for text in turns)) for turns in texts]
    places = [(d, turn) for d, turns in enumerate(texts) for turn in range(len(turns))]
    shares = np.random.default_rng(0).dirichlet(np.ones(3), len(places))
    found = most_useful(dialogues, places, shares, count)
    assert len(found) == len(set(found)) == min(count, len(places))


def test_a_rare_label_gets_its_turns_and_no_text_comes_twice():
    shares = np.array([[0.5, 0.5, 0]] * 90 + [[0.1, 0.7, 0.2]] * 10)
    dialogues = [dialogue(f"A|line {n // 2}|") for n in range(100)]
    found = [n for n, _ in most_useful(dialogues, [(n, 0) for n in range(100)], shares, 12)]
    assert sum(n >= 90 for n in found) == 4 and len({n // 2 for n in found}) == 12
