"""Files as people save them give the rows of a clean file, or one clear message."""

import csv
import io
import json
import zipfile
from pathlib import Path

import openpyxl
import pyarrow
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

from prc_emo.core.errors import UserError
from prc_emo.data import text
from prc_emo.data.dialogue import plain_rows
from prc_emo.data.settings import SourceSettings
from prc_emo.data.source import read_dialogues
from support import json_lines

HEADER = ["conversation_id", "turn", "role", "message", "emotion"]
ROWS = [
    ["007", "1", "Ann", "None", "neutral"],
    ["007", "2", "Bob", 'Well; she said "no", twice.', "very angry"],
    ["007", "10", "Ann", "Où est le café ? It’s très loin.", ""],
    ["7", "1", "Bob", "NA", "joy"],
    ["7", "2", "Ann", "two\nlines", "joy"],
]
EXPECTED = [
    {"dialogue_id": name, "turn": turn, "speaker": who, "text": said, "label": label or None}
    for (name, _, who, said, label), turn in zip(ROWS, [0, 1, 2, 0, 1], strict=True)
]
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
FIELDS = {"role": "speakers", "content": "utterances", "emotion": "emotions"}


def read(path, **settings):
    return list(plain_rows(read_dialogues(SourceSettings(path=str(path), **settings))))


def save(content, name="f.csv", encoding="utf-8"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
    return name


def table(rows, **dialect):
    buffer = io.StringIO()
    csv.writer(buffer, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return buffer.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save("f.xlsx")
    return book


CLEAN = table([HEADER, *ROWS])
SAVED = {
    "clean": CLEAN,
    "semicolons": table([HEADER, *ROWS], delimiter=";"),
    "tabs": table([HEADER, *ROWS], delimiter="\t"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "windows": CLEAN.encode("cp1252"),
    "mojibake": CLEAN.replace("’", "â€™"),
    "case": table([["Conversation ID", "TURN", "Role", "Message", "Emotion"]])
    + table([*row[:4], row[4].upper()] for row in ROWS),
    "spaces": table([f" {cell} " for cell in row] for row in [HEADER, *ROWS]),
    "empty rows": table([HEADER, [], ROWS[0], [""] * 5, *ROWS[1:], ["  "]]),
    "title": table([["Support chats, March"], [], HEADER, *ROWS]),
    "out of order": table([HEADER, *(ROWS[index] for index in (2, 4, 0, 3, 1))]),
    "joined files": table([HEADER, *ROWS[:3], HEADER, *ROWS[3:]]),
    "spaces after quotes": CLEAN.replace('.",very', '."  ,very'),
    "R's missing label": CLEAN.replace("loin.,", "loin.,NA"),
    "speaker's case": CLEAN.replace("10,Ann", "10,ANN"),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_table_however_it_is_saved(form):
    found = read(save(SAVED[form]))
    assert sorted(found, key=lambda row: row["dialogue_id"]) == EXPECTED


def test_quotes_in_an_unquoted_tsv_are_text():
    texts = ['"I am so', "well", 'done"', '"Fine" she said']
    lines = ["\t".join(["1", str(n), "A", said, "joy"]) for n, said in enumerate(texts)]
    found = read(save("\n".join(["\t".join(HEADER), *lines]), "f.tsv"))
    assert [row["text"] for row in found] == texts


def chat(name):
    turns = [record for record in RECORDS if record["conversation_id"] == name]
    return [{"role": t["role"], "content": t["message"], "emotion": t["emotion"]} for t in turns]


def test_every_kind_of_file_gives_the_same_rows():
    chats = [{"id": name, "messages": chat(name)} for name in ("007", "7")]
    parts = json.loads(json.dumps(chats))
    parts[0]["messages"][0]["content"] = [{"type": "image"}, {"type": "text", "text": "None"}]
    lists = [
        {"id": name}
        | {plural: [turn[key] for turn in chat(name)] for key, plural in FIELDS.items()}
        for name in ("007", "7")
    ]
    for document in (RECORDS, {"version": 1, "data": RECORDS}, chats, parts, lists):
        assert read(save(json.dumps(document), "f.json")) == EXPECTED
    for records in (RECORDS, chats):
        assert read(save("\n".join(map(json.dumps, records)), "f.jsonl")) == EXPECTED
        parquet.write_table(pyarrow.Table.from_pylist(records), "f.parquet")
        assert read("f.parquet") == EXPECTED
    numbers = [[7 if row[0] == "7" else row[0], float(row[1]), *row[2:]] for row in ROWS]
    workbook(notes=[["Exported on Monday"]], chats=[["Title"], [], HEADER, *numbers])
    assert read("f.xlsx") == EXPECTED


def test_merged_cells_fill_down_and_two_sheets_need_a_choice():
    book = workbook(march=[HEADER, *ROWS], april=[HEADER, *ROWS[:1]])
    book["march"].merge_cells("A2:A4")
    book.save("f.xlsx")
    assert read("f.xlsx", sheet="march") == EXPECTED
    with pytest.raises(UserError, match="several sheets: march, april"):
        read("f.xlsx")


def test_a_hugging_face_dataset_with_numbered_classes(tmp_path):
    import datasets

    emotion = datasets.ClassLabel(names=["joy", "anger"])
    rows = datasets.Dataset.from_dict({"dialog": [["Hi.", "Go away."]], "emotion": [[0, 1]]})
    for split in ("train", "validation"):
        rows.cast_column("emotion", datasets.List(emotion)).to_parquet(f"set/{split}.parquet")
    dialogues = read_dialogues(SourceSettings(path=f"hf://{tmp_path / 'set'}"))
    assert [d.split for d in dialogues] == ["train", "dev"]
    assert [(t.speaker, t.label) for t in dialogues[1].turns] == [("A", "joy"), ("B", "anger")]


def test_other_columns_can_be_mapped_and_times_can_order_turns():
    rows = "Fall,Zeit,Wer,Satz,Gefühl\nx,2025-01-02 09:00,B,zwei,Wut\nx,2025-01-01 10:00,A,eins,"
    names = dict(
        zip(("dialogue", "turn", "speaker", "text", "label"), rows[:25].split(","), strict=True)
    )
    found = read(save(rows), columns=names)
    assert [(row["text"], row["label"]) for row in found] == [("eins", None), ("zwei", "wut")]


words = st.text(st.sampled_from("ab ,;|\t\"'\né你😀=\\"), min_size=1, max_size=20).filter(str.strip)


@given(st.lists(words, min_size=1, max_size=8), st.sampled_from(",;\t"))
def test_no_text_is_lost_or_changed_on_the_way_through_convert(command, texts, separator):
    rows = [["d", turn, "Ann", said, "joy"] for turn, said in enumerate(texts)]
    command("convert", save(table([HEADER, *rows], delimiter=separator)), "-o", "out.jsonl")
    converted = json_lines(Path("out.jsonl"))
    assert [row["text"] for row in converted] == [said.strip() for said in texts]
    assert read("out.jsonl") == converted


TOP = ",".join(HEADER) + "\n"
BAD = [
    ("f.csv", "", "f.csv is empty"),
    ("f.csv", TOP, "f.csv has no utterances"),
    ("f.csv", "conversation_id,role,words\n1,A,hi", "f.csv: no text column among"),
    (
        "f.csv",
        TOP + "1,1,A,hi,joy\n1,2,B,ho,angyr",
        'row 3: label "angyr" is not one of joy, anger, neutral. Did you mean "anger"?',
    ),
    (
        "f.csv",
        TOP + "1,1,A,hi,joy\n1,1,B,ho,joy",
        'row 3: dialogue "1" already has turn 1, in row 2',
    ),
    ("f.csv", TOP + "1,first,A,hi,joy", 'row 2: turn "first" is neither'),
    ("f.csv", TOP + "1,1,A,,joy", "row 2: the text is empty"),
    ("f.csv", TOP + ",1,A,hi,joy", "row 2: the dialogue is empty"),
    ("f.csv", TOP + "1,1,A,well, no,joy", "row 2: 6 cells under 5"),
    ("f.csv", TOP + '1,1,A,"hi,joy\n1,2,B,ho,joy', "row 2: a double quote"),
    ("f.csv", TOP + "1,1,A," + "x" * 100_001 + ",joy", "row 2: the text has 100,001 characters"),
    ("f.csv", "dialogue,speaker,text,Text\n1,A,a,b", 'two columns are called "text"'),
    ("f.csv", "split," + TOP + "train,1,1,A,a,joy\ntest,1,2,B,b,joy", "more than one split"),
    ("f.jsonl", json.dumps(RECORDS[0]) + "\n{oops", "f.jsonl, line 2: not valid JSON"),
    ("f.jsonl", "[1, 2]", "line 1: expected an object"),
    ("f.json", "[" * 100_000, "nested deeper than the limit of 200"),
    ("f.json", json.dumps([RECORDS[0] | {"message": {"a": 1}}]), "record 1: expected text"),
    ("f.json", '[{"dialog": ["a", "b"], "emotion": ["joy"]}]', "2 turns, but 1 values"),
    ("f.xlsx", "not a workbook", "f.xlsx is damaged"),
    ("f.parquet", "not parquet", "not a readable Parquet file"),
    ("f.pkl", b"\x80\x04.", "never opened"),
]


@pytest.mark.parametrize(("name", "content", "message"), BAD, ids=[case[2][:30] for case in BAD])
def test_bad_input_gets_one_message_and_nothing_is_written(command, name, content, message):
    save(content, name)
    labels = "data.labels=[joy,anger,neutral]"
    for arguments in (("convert", name, "-o", "out.jsonl"), ("run", "cpu", f"data.path={name}")):
        error = command(*arguments, labels, code=2).err
        assert message in error and error.count("error:") == 1
    assert [path.name for path in Path().rglob("*") if path.is_file()] == [name]


def test_files_past_the_size_limit_are_refused_packed_or_not(command, monkeypatch):
    monkeypatch.setattr(text, "MAX_FILE_BYTES", 5000)
    with zipfile.ZipFile("f.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("sheet.xml", "0" * 6000)
    assert "unpacked" in command("convert", "f.xlsx", code=2).err
    assert "the limit is" in command("convert", save(CLEAN * 100), code=2).err


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Moja przesyłka się zgubiła", "cp1250"),
        ("Моя посылка опять потерялась", "cp1251"),
        ("荷物がまた届いていません", "cp932"),
    ],
)
def test_a_code_page_is_read_rightly(command, text, encoding):
    file = save(f"dialogue_id,speaker,text\n1,Ann,{text}\n", encoding=encoding)
    assert text in command("convert", file).out


def test_a_stray_byte_in_utf_8_is_pointed_at(command):
    content = "dialogue_id,speaker,text\n1,Ann,Grüße\n".encode() + "1,Bob,Café\n".encode("cp1252")
    assert "line 3: this is not text in utf-8" in command("convert", save(content), code=2).err
