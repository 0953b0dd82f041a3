import random
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from prc_emo.core.errors import UserError
from prc_emo.data.dialogue import SPLITS, Dialogue, Turn
from prc_emo.data.settings import DataSettings
from prc_emo.data.splits import divide
from prc_emo.data.stage import read_splits
from support import chats, write_csv


def talk(name, words, size=3, group=None):
    return Dialogue(str(name), (Turn("A", f"text {words}", "joy"),) * size, group=group)


def ids(splits):
    return {split: sorted(d.id for d in members) for split, members in splits.items()}


@given(st.lists(st.integers(0, 12), max_size=40), st.booleans(), st.integers(0, 5))
def test_nothing_is_lost_and_no_group_or_copy_is_in_two_splits(kinds, grouped, seed):
    kinds = [0, 1, 2, *kinds]
    dialogues = [
        talk(n, n, 1 + kind, str(kind)) if grouped else talk(n, kind, 1 + kind)
        for n, kind in enumerate(kinds)
    ]
    splits = divide(dialogues, DataSettings(split_seed=seed))
    assert all(splits[split] for split in SPLITS)
    assert sorted(int(d.id) for s in SPLITS for d in splits[s]) == list(range(len(kinds)))
    held = [{kinds[int(d.id)] for d in members} for members in splits.values()]
    assert sum(map(len, held)) == len(set(kinds))


def test_the_division_depends_on_its_seed_and_not_on_order_or_labels():
    dialogues = [talk(n, n) for n in range(100)]
    expected = ids(divide(dialogues, DataSettings()))
    assert [len(expected[split]) for split in SPLITS] == [80, 10, 10]
    others = [replace(d, turns=(replace(d.turns[0], label="anger"),) * 3) for d in dialogues]
    random.Random(0).shuffle(others)
    assert ids(divide(others, DataSettings())) == expected
    assert ids(divide(dialogues, DataSettings(split_seed=1))) != expected


def test_a_folder_keeps_its_own_splits_and_dev_is_carved_from_train(tmp_path):
    for split in ("train", "test"):
        write_csv(tmp_path / f"chats_{split}.csv", [r for r in chats() if r.pop("split") == split])
    found = ids(read_splits(DataSettings(path=str(tmp_path)))[0])
    assert found["test"] == ["test0", "test1", "test2", "test3"]
    assert found["dev"] and len(found["train"] + found["dev"]) == 16


def test_a_group_column_keeps_each_customer_in_one_split(tmp_path):
    rows = [row | {"Customer": row["dialogue_id"][-1]} for row in chats()]
    path = write_csv(tmp_path / "f.csv", rows)
    settings = DataSettings(path=str(path), columns={"group": "customer", "split": "none"})
    customers = [{name[-1] for name in names} for names in ids(read_splits(settings)[0]).values()]
    assert sum(map(len, customers)) == 10


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda row: row | {"label": ""}, "no label column"),
        (lambda row: row | {"label": "joy"}, "needs 2 to 200 labels"),
        (lambda row: row | {"split": "test"}, "train split has no labelled"),
        (lambda row: row | {"label": ""} if row["split"] == "dev" else row, "dev split has no"),
        (lambda row: row | {"split": "train", "dialogue_id": "one"}, "too few to divide"),
    ],
)
def test_data_that_cannot_be_trained_on(tmp_path, change, message):
    path = write_csv(tmp_path / "f.csv", [change(row) for row in chats()])
    with pytest.raises(UserError, match=message):
        read_splits(DataSettings(path=str(path)))


@pytest.mark.parametrize("numbered", [True, False])
def test_ids_may_restart_in_each_split(tmp_path, numbered):
    rows = [
        {"split": split, "dialogue": name, "speaker": "A", "text": split, "label": label}
        | ({"turn": turn} if numbered else {})
        for split in SPLITS
        for name in "12"
        for turn, label in enumerate(["joy", "anger"])
    ]
    path = str(write_csv(tmp_path / "f.csv", rows))
    splits, _ = read_splits(DataSettings(path=path, ids_restart=not numbered))
    assert ids(splits) == {split: ["1", "2"] for split in SPLITS}


def test_splits_that_cut_through_dialogues_or_groups_are_refused(tmp_path):
    rows = [row | {"turn": n, "shop": "north"} for n, row in enumerate(chats())]
    grouped = DataSettings(path=str(write_csv(tmp_path / "f.csv", rows)), columns={"group": "shop"})
    with pytest.raises(UserError, match='"north" in train and dev'):
        read_splits(grouped)
    for index, split in enumerate(SPLITS):
        write_csv(tmp_path / f"{split}.csv", rows[index::3])
    with pytest.raises(UserError, match="more than one split"):
        read_splits(DataSettings(path=str(tmp_path)))


def test_a_benchmark_gets_no_invented_test_split(tmp_path):
    write_csv(tmp_path / "train_sent_emo.csv", chats())
    with pytest.raises(UserError, match="lacks meld's test split"):
        read_splits(DataSettings(path=str(tmp_path), dataset="meld"))
