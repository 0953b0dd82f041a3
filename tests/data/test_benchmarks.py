import hashlib
import json
import zipfile
from collections import Counter
from functools import partial
from http.server import SimpleHTTPRequestHandler
from pathlib import Path

import pytest

from prc_emo.data import download
from prc_emo.data.dialogue import SPLITS, gold_labels
from prc_emo.data.settings import SourceSettings
from prc_emo.data.source import read_dialogues
from support import chats, serving, write_csv


def read(path, dataset=None):
    return read_dialogues(SourceSettings(path=str(path), dataset=dataset))


@pytest.mark.parametrize(
    ("folder", "dataset", "counts"),
    [
        ("meld", None, [9989, 1109, 2610]),
        ("prc-emo", "meld", [9989, 1109, 2610]),
        (".", "iemocap", [5163, 647, 1623]),
        ("emorynlp", None, [7551, 954, 984]),
        ("dailydialog", None, [87170 - 11, 8069, 7740]),
    ],
)
def test_counts(public_data, folder, dataset, counts):
    dialogues = read(public_data / folder, dataset)
    assert [len(gold_labels(d for d in dialogues if d.split == s)) for s in SPLITS] == counts


def test_emorynlps_json_and_csv_name_scenes_and_speakers_alike(public_data):
    whole = read(public_data / "emorynlp" / "emotion-detection-dev.json")
    subset = read(public_data / "emorynlp" / "emorynlp_dev_final.csv")
    assert (len(whole), len(gold_labels(whole))) == (99, 1344)
    assert subset[0].id == whole[0].id and subset[0].turns[0] == whole[0].turns[0]
    assert not any("[" in speaker for d in subset for speaker in d.speakers)


def test_meld_is_the_same_from_csv_and_json(public_data):
    a, b = read(public_data / "meld"), read(public_data / "prc-emo", "meld")
    assert gold_labels(a) == gold_labels(b)
    texts = ["".join(turn.text for d in dialogues for turn in d.turns) for dialogues in (a, b)]
    assert texts[0].count("’") == texts[1].count("’") > 4000
    assert "\x92" not in texts[1]


def test_dailydialogs_malformed_dialogue_is_reported_and_unlabelled(public_data, caplog):
    dialogues = read(public_data / "dailydialog" / "train.zip")
    assert "line 7852: 12 turns but 11 labels" in caplog.text
    assert [(d.id, len(d.turns)) for d in dialogues if len(d.targets) < len(d.turns)] == [
        ("7852", 12)
    ]


def test_dailydialog_unpacked_and_zipped():
    Path("dd/test").mkdir(parents=True)
    Path("dd/test/dialogues_test.txt").write_text("Hi . __eou__ Go ! __eou__\nOh ? __eou__\n")
    Path("dd/test/dialogues_emotion_test.txt").write_text("0 1 \n6 \n")
    with zipfile.ZipFile("test.zip", "w") as archive:
        for file in Path("dd/test").iterdir():
            archive.write(file, f"test/{file.name}")
    assert gold_labels(read("dd")) == ["neutral", "anger", "surprise"]
    assert [d.turns for d in read("dd")] == [d.turns for d in read("test.zip")]


def test_raw_iemocap():
    for session, count in ((1, 10), (5, 1)):
        folder = Path(f"IEMOCAP_full_release/Session{session}/dialog")
        for part in ("transcriptions", "EmoEvaluation"):
            (folder / part).mkdir(parents=True)
            (folder / part / "._Ses01F_impro01.txt").write_bytes(b"\x00\x05\x16\x07")
        for number in range(count):
            name = f"Ses0{session}F_impro{number:02}"
            (folder / "transcriptions" / f"{name}.txt").write_text(
                f"{name}_F000 [001.0000-002.0000]: First: hello.\nM: Mm.\n"
                f"{name}_MXX0 [002.0000-002.5000]: Well.\n"
                f"{name}_M000 [003.0000-004.0000]: Second.\n"
                f"{name}_F001 [005.0000-006.0000]: Third.\n"
            )
            (folder / "EmoEvaluation" / f"{name}.txt").write_text(
                "% [START_TIME - END_TIME] TURN_NAME EMOTION [V, A, D]\n\n"
                f"[1.0 - 2.0]\t{name}_F000\tneu\t[2.5, 2.5, 2.5]\nC-E2:\tAnger;\t()\n\n"
                f"[5.0 - 6.0]\t{name}_F001\txxx\t[2.5, 2.5, 2.5]\n\n"
                f"[3.0 - 4.0]\t{name}_M000\tfru\t[2.5, 2.5, 2.5]\n"
            )
    dialogues = read(".")
    assert Counter(d.split for d in dialogues) == {"train": 9, "dev": 1, "test": 1}
    assert [(t.speaker, t.text, t.label) for t in dialogues[0].turns] == [
        ("Alice", "First: hello.", "neutral"),
        ("Ben", "Mm.", None),
        ("Ben", "Well.", None),
        ("Ben", "Second.", "frustrated"),
        ("Alice", "Third.", None),
    ]
    assert dialogues[-1].speakers == ["Laura", "Mark"]


def test_a_download_is_checked_and_kept(command, tmp_path, monkeypatch):
    (site := tmp_path / "site").mkdir()
    sums = {}
    for split in SPLITS:
        file = write_csv(
            site / f"{split}_sent_emo.csv", [r for r in chats() if r["split"] == split]
        )
        sums[file.name] = hashlib.sha256(file.read_bytes()).hexdigest()
    with serving(partial(SimpleHTTPRequestHandler, directory=site)) as address:
        wrong = download.Release(f"{address}/", sums | {"test_sent_emo.csv": "0" * 64})
        monkeypatch.setitem(download.RELEASES, "meld", wrong)
        assert "does not match" in command("prepare", "meld", code=2).err
        assert not list(tmp_path.glob("cache/**/test_sent_emo.csv"))
        monkeypatch.setitem(download.RELEASES, "meld", download.Release(f"{address}/", sums))
        assert "train: 16 dialogues" in command("prepare", "meld").err
    assert "up to date" in command("prepare", "meld").err


def test_the_pinned_checksums_are_those_of_the_official_files(public_data):
    for dataset, release in download.RELEASES.items():
        for name, checksum in release.files.items():
            if checksum:
                data = (public_data / dataset / name).read_bytes()
                assert hashlib.sha256(data).hexdigest() == checksum


def test_a_licensed_dataset_says_how_to_get_it(command):
    assert "sail.usc.edu" in command("prepare", "iemocap", code=2).err


def test_the_audit_finds_the_known_overlaps(command, public_data):
    bank = ["retrieval.sources=train,emorynlp", f"retrieval.path={public_data}"]
    meld = json.loads(command("audit", "meld", f"data.path={public_data}", *bank, "--json").out)
    assert meld["bank"][1]["utterances"]["test"] == pytest.approx(211, abs=3)
    assert meld["bank"][1]["labels_without_counterpart"].keys() == {"powerful", "peaceful"}
    daily = command("audit", "dailydialog", f"data.path={public_data}", "retrieval.k=0").out
    assert "test in train: 93 dialogues" in daily
