"""cases/ has a small, invented input for each way in which real exports and datasets differ."""

import json
import re
import shlex
import shutil
from collections import Counter
from pathlib import Path

import openpyxl
import pytest

from prc_emo.core.errors import UserError
from prc_emo.data.dialogue import gold_labels
from prc_emo.data.settings import DataSettings, SourceSettings
from prc_emo.data.source import read_dialogues
from prc_emo.data.stage import read_splits
from prc_emo.data.versions import are_versions
from prc_emo.recipes.files import load_recipe
from support import assert_same_predictions, json_lines, read_csv

CASES = Path(__file__).with_name("cases")
KETTLE = [
    "Ines: The kettle is broken again.",
    "Omar: I can look at it tonight.",
    "Ines: That would be lovely.",
]
IN_ORDER = [["Ann: first", "Bob: second", "Ann: third"]]
TWO_OF_TWO = [["Ann: Hello there", "Bob: Go away"], ["Ann: Fine", "Bob: Ok then"]]


def read(name, **settings):
    return read_dialogues(SourceSettings(path=str(CASES / name), **settings))


def said(dialogues):
    return [[f"{turn.speaker}: {turn.text}" for turn in d.turns] for d in dialogues]


def assert_standard(dialogues):
    assert KETTLE in said(dialogues) and [len(d.turns) for d in dialogues] == [3] * 4
    assert Counter(gold_labels(dialogues)) == {"anger": 4, "joy": 4, "neutral": 4}


RIGHT = {
    "timestamp-newest-first.csv": IN_ORDER,
    "turn-us-date.csv": IN_ORDER,
    "turn-equal-times.csv": IN_ORDER,
    "newest-first.json": [KETTLE],
    "discord.json": [KETTLE],
    "total-row.csv": TWO_OF_TWO,
    "chats.csv.gz": TWO_OF_TWO,
    "monthly": [["Ann: Hi there", "Bob: Go away"], TWO_OF_TWO[1], *TWO_OF_TWO],
    "id-on-first-row.csv": [["Ann: Hello", "Bob: Go away"], ["Ann: Fine", "Bob: Ok"]],
    "jsonl-named-json.json": [["A: hi", "B: yo"]],
    "openai-parts.jsonl": [["system: be nice", "user: look", "tool: {}", "assistant: ok"]],
    "telegram.json": [["Ines: This is really late.", "Omar: Sorry about that."]],
    "slack": [
        [
            "ines: The kettle is broken again.",
            "helper: A repair was booked.",
            "omar: It boils again.",
        ]
    ],
    "whatsapp.txt": [["Ines: Two things, both urgent:\nmilk and stamps", "Omar: On my way"]],
    "captions.vtt": [["Ines Vale: Can everyone hear me?", "Omar Reed: Loud and clear."]],
    "stray-cell-other-sheet.xlsx": [
        [f"{'AB'[n % 2]}: hello {n}" for n in range(start, start + 3)] for start in (0, 3, 6)
    ],
}


@pytest.mark.parametrize("name", RIGHT)
def test_the_right_turns(name):
    assert said(read(name)) == RIGHT[name]


@pytest.mark.parametrize(
    "name", ["text-utterance-ids.csv", "keyed-by-id.json", "label-names-differ"]
)
def test_the_standard_dialogues(name):
    assert_standard(read(name))


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("ids-restart-joined.csv", "row 7: .*data.ids_restart=true"),
        ("long-ids-from-excel.csv", "row 2: .*rounded"),
        ("utf8-with-one-cp1252-row.csv", "line 4"),
        ("labels-multi.csv", "a turn has one"),
        ("turns-in-columns.txt", "turns in columns"),
        ("blank-lines-no-header.txt", "no header"),
        ("rowwise", "more than one split"),
        ("stray-cell-XFD5000.xlsx", "stray cell"),
    ],
)
def test_a_refusal_names_the_cause(command, name, cause):
    assert re.search(cause, command("convert", CASES / name, code=2).err)


def test_the_remedies_work():
    assert len(read("ids-restart-joined.csv", ids_restart=True)) == 4
    assert len(read("ids-restart-joined.csv", ids_restart=False)) == 2
    headed = Path("headed.txt").absolute()
    headed.write_text("speaker\ttext\tlabel\n" + (CASES / "blank-lines-no-header.txt").read_text())
    assert_standard(read(headed))
    assert said(read(shutil.make_archive("export", "zip", CASES / "slack", "."))) == RIGHT["slack"]


def test_what_is_mended_is_counted(command):
    for name, turns, note in (
        ("export-twice.csv", 217, "217 turns stand twice"),
        ("one-missing-speaker.json", 12, "1 with no speaker"),
        (
            "labelled-empty-text.json",
            11,
            "1 left out for having no text, first record 3, message 2",
        ),
    ):
        outcome = command("convert", CASES / name)
        assert len(outcome.out.splitlines()) == turns and note in outcome.err
    assert "przesyłka" in read("cp1250-pl.csv")[0].turns[0].text
    assert set(gold_labels(read("labels-float.csv"))) == {"0", "1"}


def test_doubtful_labels_stop_a_run_with_a_map_that_works(command):
    arguments = ["prepare", "cpu", f"data.path={CASES / 'label-typos.csv'}", "output=run"]
    error = command(*arguments, code=2).err
    assert '"nuetral" (1): probably "neutral"' in error and '"?" (1)' in error
    command(*arguments, *shlex.split(error.splitlines()[-2]))
    assert json.loads(Path("run/data/labels.json").read_text()) == ["anger", "joy", "neutral"]


@pytest.mark.parametrize("name", ["test-copied-in-train.csv", "prefix-copies.json"])
def test_no_version_of_a_test_dialogue_is_trained_on(name):
    splits, _ = read_splits(DataSettings(path=str(CASES / name)))
    assert not any(are_versions(splits["train"], splits["dev"] + splits["test"]))


def test_init_writes_no_wrong_recipe_that_runs(command):
    def init(name, code=0):
        Path("r.yaml").unlink(missing_ok=True)
        outcome = command("init", CASES / name, "-o", "r.yaml", code=code)
        return outcome.out + outcome.err

    for name in ("pandas-index.csv", "label-names-differ"):
        assert "The first dialogue, as it was read" in init(name)
        assert_standard(read_dialogues(load_recipe("r.yaml").data))
    init("no-speaker.csv")
    assert load_recipe("r.yaml").data.columns.speaker == "none"
    init("mapped-text.csv")
    assert load_recipe("r.yaml").data.columns.text == "English"
    assert "dialogue: ???" in init("dialogue-inside-id.csv")
    with pytest.raises(UserError, match="dialogue: is still to be chosen"):
        load_recipe("r.yaml")
    assert load_recipe("r.yaml", ["data.columns.dialogue=none"]).data.columns.speaker == "none"
    assert '# label_map: {"xxx": null}' in init("no-agreement-code.csv")
    command("prepare", "r.yaml", code=2)
    command("prepare", "r.yaml", "data.label_map={xxx: null}")
    assert "is labelled, so an LLM" in init("label-of-whole-chat.json", code=2)
    assert "turns in columns" in init("turns-in-columns.txt", code=2)


def test_predict_reads_the_column_of_training(command, quick):
    file = CASES / "mapped-text.csv"
    command("run", *quick, f"data.path={file}", "data.columns.text=English", "data.limit=4")
    command("predict", "run", file, "-o", "out.jsonl")
    expected = json_lines(Path("run/predictions.jsonl"))
    ids = {row["dialogue_id"] for row in expected}
    found = [row for row in json_lines(Path("out.jsonl")) if row["dialogue_id"] in ids]
    assert_same_predictions(found, expected)


def test_predict_shortens_a_long_message_and_writes_a_whole_workbook(command, plain_run):
    command("predict", plain_run, CASES / "one-long-message.csv", "-o", "out.csv")
    rows = read_csv(Path("out.csv"))
    assert all(row["label"] for row in rows) and len(rows[1]["text"]) > 10_000
    assert [bool(row["shortened"]) for row in rows] == [len(row["text"]) > 10_000 for row in rows]
    command("predict", plain_run, CASES / "u-ffff.jsonl", "-o", "out.xlsx")
    assert openpyxl.load_workbook("out.xlsx").active.max_row == 2
    for name in ("slack", "monthly", "newest-first.json", "whatsapp.txt", "export-twice.csv"):
        command("predict", plain_run, CASES / name, "-o", "out.csv")
        labelled = [row for row in read_csv(Path("out.csv")) if row["label"]]
        assert len(labelled) == sum(map(len, said(read(name))))
