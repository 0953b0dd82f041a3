"""A dialogue that is trained on is never scored, in whatever shape it comes again."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from prc_emo.core.errors import UserError
from prc_emo.data.settings import DataSettings
from prc_emo.data.stage import read_splits
from support import chats, write_csv

SPLITS = ("train", "dev", "test")


def rows_of(name, story, turns, split=None):
    return [
        ({"split": split} if split else {})
        | {"dialogue_id": name, "turn": turn, "speaker": "AB"[turn % 2]}
        | {"text": f"Story {story}, line {turn}", "label": ("joy", "anger")[turn % 2]}
        for turn in turns
    ]


def stories(dialogues):
    return {turn.text.split(",")[0].lower() for d in dialogues for turn in d.turns}


planted = st.lists(
    st.tuples(st.integers(0, 11), st.integers(1, 6), st.sampled_from(SPLITS), st.booleans()),
    min_size=1,
    max_size=8,
)


@given(planted, st.sampled_from([(), ("test",), ("dev", "test")]), st.integers(0, 9))
def test_no_copy_prefix_or_extension_is_scored_after_being_trained_on(plants, held, seed):
    def place(split):
        return (split if split in held else "train") if held else None

    homes = ["dev", "test", *["train"] * 18]
    rows = [row for n, home in enumerate(homes) for row in rows_of(n, n, range(4), place(home))]
    for number, (story, length, split, shouted) in enumerate(plants):
        copy = rows_of(f"copy{number}", story, range(length), place(split))
        rows += [row | {"text": row["text"].upper() + "!"} for row in copy] if shouted else copy
    path = str(write_csv(Path("chats.csv"), rows))
    splits, _ = read_splits(DataSettings(path=path, split_seed=seed))
    trained, scored = stories(splits["train"]), stories(splits["dev"] + splits["test"])
    assert not trained & scored and len(trained | scored) == len(homes)


@given(st.sets(st.integers(0, 3), min_size=1, max_size=3), st.booleans(), st.booleans())
def test_a_dialogue_cut_across_splits_is_refused(moved, numbered, beside_restarted_ids):
    rows = rows_of("cut", 0, sorted({0, 1, 2, 3} - moved), "train")
    rows += [
        row for s in SPLITS for row in rows_of("1" if beside_restarted_ids else s, s, range(2), s)
    ]
    rows += rows_of("cut", 0, sorted(moved), "test")
    rows = [{k: v for k, v in row.items() if numbered or k != "turn"} for row in rows]
    with pytest.raises(UserError, match='"cut" is in more than one split'):
        read_splits(DataSettings(path=str(write_csv(Path("chats.csv"), rows))))


def test_ids_that_restart_without_a_turn_column_must_be_declared(command):
    rows = [row | {"dialogue_id": row["dialogue_id"].lstrip("adeinrstv")} for row in chats()]
    write_csv(Path("chats.csv"), rows)
    assert "data.ids_restart=true" in command("convert", "chats.csv", code=2).err
    assert "24 dialogues" in command("convert", "chats.csv", "data.ids_restart=true").err


def test_a_stock_opening_does_not_tie_all_dialogues_together():
    hello = {
        "turn": -1,
        "speaker": "Bot",
        "text": "Hello, how can I help you today?",
        "label": "joy",
    }
    rows = [{"dialogue_id": n} | hello for n in range(21)]
    rows += [row for n in range(20) for row in rows_of(n, n, range(2))]
    splits, _ = read_splits(DataSettings(path=str(write_csv(Path("chats.csv"), rows))))
    assert sum(map(len, splits.values())) == 21 and len(splits["train"]) >= 15


def test_a_users_training_copies_leave_and_a_benchmarks_stand_beside_the_score(command, quick):
    copy = [
        r | {"split": "train", "dialogue_id": "x"} for r in chats() if r["dialogue_id"] == "test0"
    ]
    write_csv(Path("chats.csv"), chats() + copy[:-1])
    said = command("prepare", *quick).err
    assert "left out of training: 1 copies" in said and "train: 16 dialogues" in said
    outcome = command("run", *quick, "data.dataset=meld")
    assert "train: 17 dialogues" in outcome.err
    overlap = json.loads(Path("run/metrics.json").read_text())["test"]["overlap"]
    assert overlap == {"dialogues": 1, "utterances": len(copy)}
    for text in (outcome.out, Path("run/model/README.md").read_text()):
        assert f"1 test dialogues, with {len(copy)} of the" in text
