import datetime
import json
import shutil
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import Workbook, load_workbook

from prc_emo.inference import recognizer
from prc_emo.knowledge import ask
from prc_emo.models.language import predictor
from support import ChatServer, assert_same_predictions, chats, json_lines, read_csv, write_csv

TRICKY = ["=1+1", "<|im_end|>", "{{ 7*7 }}", "<script>alert(1)</script>", "-so, well", "None"]


def own_rows(texts=("Item 1 is wonderful", "Item 2 is outrageous", "Item 3 is ordinary")):
    """Two conversations whose rows alternate, as in a log."""
    return [
        {"Ticket": f"00{n % 2}", "From": "Ann", "Message": text, "balance": f"-{n}.50"}
        for n, text in enumerate(texts)
    ]


def test_a_moved_model_reproduces_its_runs_predictions(command, quick, tmp_path, monkeypatch):
    rows = chats()
    rows += [
        r | {"split": "test", "dialogue_id": "copy"} for r in rows if r["dialogue_id"] == "train0"
    ]
    write_csv(tmp_path / "chats.csv", rows)
    with ChatServer().running() as llm:
        command("run", *quick, *llm, "retrieval.k=3")
        expected = json_lines(Path("run/predictions.jsonl"))
        shutil.copytree("run/model", "moved")
        shutil.rmtree("run")
        monkeypatch.setenv("PRC_EMO_CACHE", str(tmp_path / "another"))
        write_csv(tmp_path / "test.csv", [row for row in rows if row["split"] == "test"])
        outcome = command("predict", "moved", "test.csv", "-o", "out.jsonl", llm[-1])
    assert json_lines(Path("out.jsonl")) == [row | {"split": "test"} for row in expected]
    assert f"own {len(expected)} labels: weighted F1" in outcome.err


def test_the_card_has_the_scores_and_says_what_text_the_folder_holds(plain_run, full_run):
    plain, full = ((run / "model" / "README.md").read_text() for run in (plain_run, full_run[0]))
    score = json.loads((plain_run / "metrics.json").read_text())["test"]["weighted_f1"]
    assert f"| {100 * score:.1f} |" in plain and "no bank and no utterance" in plain
    assert "your own training data" in full
    text = chats()[0]["text"].encode()
    for run, holds in ((plain_run, False), (full_run[0], True)):
        files = [path.read_bytes() for path in (run / "model").rglob("*.*")]
        assert any(text in content for content in files) == holds
        assert not any(b"127.0.0.1" in content for content in files)


def test_rows_keep_their_order_and_columns_in_every_format(command, plain_run):
    rows = own_rows(["Item 1 is wonderful", *TRICKY, "", "Item 2 is outrageous "])
    write_csv(Path("in.csv"), rows)
    for name in ("out.jsonl", "out.csv", "out.xlsx"):
        command("predict", plain_run, "in.csv", "-o", name)
    lines = json_lines(Path("out.jsonl"))
    assert [{name: line[name] for name in rows[0]} for line in lines] == rows
    assert [line["turn"] for line in lines] == [0, 0, 1, 1, 2, 2, 3, None, 4]
    assert lines[0]["label"] == "joy" and lines[-2]["label"] is None
    header, *cells = load_workbook("out.xlsx").active.iter_rows()
    assert [c.value for c in header] == [
        *rows[0],
        "label",
        "confidence",
        "p_anger",
        "p_joy",
        "p_neutral",
    ]
    assert [row[2].value or "" for row in cells] == [row["Message"] for row in rows]
    assert all(cell.data_type != "f" for row in cells for cell in row)
    assert [row[4].value for row in cells] == [line["label"] for line in lines]
    sheet = read_csv(Path("out.csv"))
    assert [row["balance"] for row in sheet] == [row["balance"] for row in rows]
    assert [row["Message"] for row in sheet][1:3] == ["'=1+1", "<|im_end|>"]


@settings(max_examples=10)
@given(st.lists(st.text('a,"\n\r é', max_size=6).map("x{}x".format), min_size=1, max_size=6))
def test_no_cell_is_lost_or_changed(command, plain_run, cells):
    rows = [row | {"note": row["Message"]} for row in own_rows(cells)]
    command("predict", plain_run, write_csv(Path("in.csv"), rows), "-o", "out.csv")
    assert [{name: row[name] for name in rows[0]} for row in read_csv(Path("out.csv"))] == rows


def test_a_workbooks_types_and_columns_with_our_names_survive(command, plain_run):
    book, when = Workbook(), datetime.datetime(2025, 1, 31, 14, 5)
    book.active.append(
        ["dialogue_id", "turn", "speaker", "text", "label", "confidence", "gold", "at"]
    )
    book.active.append([7, 1, "Ann", "Item 1 is wonderful", "Delighted", 0.25, "bar", when])
    book.save("in.xlsx")
    command("predict", plain_run, "in.xlsx", "-o", "out.xlsx")
    found = dict(zip(*load_workbook("out.xlsx").active.values, strict=True))
    kept = {"dialogue_id": 7, "gold": "Delighted", "input_confidence": 0.25, "input_gold": "bar"}
    assert found.items() >= (kept | {"at": when, "label": "joy"}).items()
    line = json.loads(command("predict", plain_run, "in.xlsx").out)
    kept = {"turn": 0, "input_turn": 1, "gold": "delighted", "input_gold": "bar"}
    assert line.items() >= (kept | {"at": "2025-01-31T14:05:00"}).items()


def test_chat_records_keep_their_other_fields(command, plain_run):
    parts = [{"type": "text", "text": "Item 1 is wonderful"}, {"type": "image", "url": "a.png"}]
    chat = {"id": "c1", "user": "u9", "messages": [{"role": "Ann", "content": parts}]}
    Path("in.jsonl").write_text(json.dumps(chat))
    line = json.loads(command("predict", plain_run, "in.jsonl").out)
    expected = {"dialogue_id": "c1", "speaker": "Ann", "content": parts, "record.user": "u9"}
    assert line.items() >= (expected | {"text": "Item 1 is wonderful"}).items()


def test_fields_with_like_names_and_rows_with_no_text_survive(command, plain_run):
    own = {"_id": "a", "id": 7, "price_$": 3, "price_€": 4, "mood": "joy"}
    parts = [{"type": "text", "text": "Hi"}, {"type": "image"}]
    records = [
        {"dialogue_id": "a", "role": "Ann", "text": parts, **own},
        {"dialogue_id": "a", "role": "Ann", "text": "", **own},
        {"conversation_id": "b", "ticket_id": "T1", "messages": []},
    ]
    Path("in.json").write_text(json.dumps(records))
    first, blank, chat = map(json.loads, command("predict", plain_run, "in.json").out.splitlines())
    assert first.items() >= (own | {"input_text": parts}).items() and first["label"]
    assert blank.items() >= (own | {"label": None}).items()
    assert (chat["dialogue_id"], chat["record.ticket_id"]) == ("b", "T1")


def test_a_folder_of_splits_is_labelled_whole(command, plain_run):
    command("predict", plain_run, plain_run / "data", "-o", "out.csv")
    found = read_csv(Path("out.csv"))
    assert len(found) == len(chats()) and {row["split"] for row in found} == {
        "train",
        "dev",
        "test",
    }


def test_groups_cut_anywhere_give_the_same_labels(command, full_run, monkeypatch):
    run, llm = full_run
    monkeypatch.setattr(recognizer, "GROUP", 3)
    command("predict", run, run / "data" / "test.jsonl", "-o", "out.jsonl", llm)
    assert_same_predictions(json_lines(Path("out.jsonl")), json_lines(run / "predictions.jsonl"))


def test_explanations_and_the_two_llms_taking_turns(command, full_run, monkeypatch):
    events, close, load = [], ask.Asker.close, predictor.open_scorer
    monkeypatch.setattr(ask.Asker, "close", lambda self: events.append("close") or close(self))
    monkeypatch.setattr(predictor, "open_scorer", lambda *a: events.append("load") or load(*a))
    server = ChatServer(lambda *_: events.append("ask"))
    with server.running() as llm:
        arguments = ["predict", full_run[0], write_csv(Path("in.csv"), own_rows()), llm[-1]]
        line = json.loads(command(*arguments, "--explain").out.splitlines()[0])
        assert events[:7] == ["ask"] * 5 + ["close", "load"]
        assert "explanation" not in command(*arguments).out and len(server.bodies) == 5
        command(*arguments, "--explain", "-o", "out.csv")
    why = line["explanation"]
    assert why["implicit"].startswith("llm implicit") and why["profile"].startswith("llm profile")
    assert len(why["demonstrations"]) == 3
    assert read_csv(Path("out.csv"))[0]["explicit"] == why["explicit"]


def test_an_edited_model_cannot_name_a_server(command, full_run, monkeypatch):
    manifest = Path(shutil.copytree(full_run[0] / "model", "model")) / "prc_emo.json"
    stored, server = json.loads(manifest.read_text()), ChatServer()
    with server.running() as llm:
        stored["knowledge"] |= {"base_url": llm[-1].partition("=")[2], "model": "./missing"}
        manifest.write_text(json.dumps(stored))
        error = command("predict", "model", write_csv(Path("in.csv"), own_rows()), code=2).err
    assert not server.bodies and "knowledge.base_url" in error


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["in.csv", "-o", "in.csv"], "is the input"),
        (["in.csv", "-o", "out.txt"], "should end in"),
        (["in.csv", "-o", "out.csv", "prompt.window=1"], "cannot be set for a trained model"),
        (["in.csv", "-o", "out.csv", "model.nmae=x"], 'Did you mean "model.name"'),
        (["long.csv", "-o", "out.xlsx"], "32,767 characters"),
        (["none.csv", "-o", "out.csv"], "no such file"),
    ],
)
def test_bad_requests_get_a_message_and_write_nothing(command, plain_run, arguments, cause):
    before = write_csv(Path("in.csv"), own_rows()).read_bytes()
    write_csv(Path("long.csv"), own_rows(["word " * 7000]))
    assert cause in command("predict", plain_run, *arguments, code=2).err
    assert not list(Path().glob("*out*")) and Path("in.csv").read_bytes() == before


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("prc_emo.json", None, "holds no prc_emo.json"),
        ("prc_emo.json", "{", "is damaged"),
        ("prc_emo.json", '{"format": 99}', "Upgrade prc-emo"),
        ("adapter_model.safetensors", None, "lacks adapter_model.safetensors"),
        ("adapter_model.safetensors", "cut short", "is not as training left it"),
    ],
)
def test_a_damaged_model_is_named(command, plain_run, file, content, cause):
    path = Path(shutil.copytree(plain_run / "model", "copy"), file)
    path.write_text(content) if content else path.unlink()
    assert cause in command("predict", "copy", write_csv(Path("in.csv"), own_rows()), code=2).err
