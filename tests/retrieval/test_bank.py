import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from prc_emo.data.dialogue import wording
from prc_emo.data.settings import DataSettings
from prc_emo.data.stage import read_splits
from prc_emo.retrieval.entries import Entry
from prc_emo.retrieval.search import Bank, Query
from prc_emo.retrieval.settings import RetrievalSettings
from prc_emo.retrieval.sources import read_source, resolve_sources
from prc_emo.retrieval.vectors import Encoder
from support import chats, json_lines, write_csv

LONG = "I can't believe you did that again"
COPIES = [LONG, "i cant believe you did that again!", "I CAN’T believe... you did that, again"]


def unit(rows):
    return (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(np.float32)


@given(st.integers(0, 1000), st.integers(0, 250), st.integers(0, 150), st.integers(0, 12))
def test_search_is_exact_and_never_leaks_however_many_are_excluded(seed, own, copies, others):
    generator = np.random.default_rng(seed)
    places = [(f"own {n}", "mine") for n in range(own)]
    places += [(COPIES[n % 3] + "." * (n // 3), f"d{n}") for n in range(copies)]
    places += [(f"other {n % 7}", f"e{n}") for n in range(others)] + [(LONG, "mine")]
    entries = [Entry(text, "joy", "s", key, n, key) for n, (text, key) in enumerate(places)]
    query = unit(generator.normal(size=(1, 8)))
    # Whatever must be excluded lies nearest.
    by_text = {
        text: query[0] + generator.normal(size=8) * (3 if text.startswith("other") else 0.01)
        for text, _ in places
    }
    vectors = unit(np.array([by_text[text] for text, _ in places]))
    [found] = Bank(entries, vectors).search([Query(LONG, "mine", 0)], query, 3)
    fair = [entry for entry in entries if entry.text.startswith("other")]
    fair.sort(key=lambda entry: -round(float(vectors[entry.turn] @ query[0]), 6))
    assert found == fair[:3]


def test_a_short_query_may_meet_its_own_text_and_the_papers_rule_excludes_only_itself():
    entries = [
        Entry("Oh no!", "fear", "s", key, int(turn), key) for key, turn in ("a0", "a1", "b0")
    ]
    vectors, query = unit(np.ones((3, 4))), Query("Oh no!", "a", 0)
    bank = Bank(entries, vectors)
    assert list(bank.search([query], vectors[:1], 3)) == [entries[2:]]
    assert list(bank.search([query], vectors[:1], 3, bank.exclusion(True, "train"))) == [
        entries[1:]
    ]


def test_the_stage_equals_brute_force_cosine(command):
    from sentence_transformers import SentenceTransformer

    command("bank", "demo", "output=run", "retrieval.sources=train")
    model = SentenceTransformer(RetrievalSettings().encoder, device="cpu")
    train = json_lines(Path("run/data/train.jsonl"))
    for split in ("train", "test"):
        rows = json_lines(Path(f"run/data/{split}.jsonl"))
        cosines = model.similarity(*(model.encode([r["text"] for r in x]) for x in (rows, train)))
        results = json_lines(Path(f"run/bank/{split}.jsonl"))
        for row, scores, result in zip(rows, cosines.tolist(), results, strict=True):
            fair = {
                (entry["dialogue_id"], entry["turn"]): score
                for entry, score in zip(train, scores, strict=True)
                if entry["dialogue_id"] != row["dialogue_id"]
            }
            found = [fair[d["dialogue_id"], d["turn"]] for d in result["demonstrations"]]
            assert found == pytest.approx(sorted(fair.values())[:-4:-1], abs=1e-5)


def test_labels_are_mapped_held_out_data_stays_out_and_vectors_are_cached(
    command, quick, tmp_path, monkeypatch
):
    labels = ["Happy", "mad", "peaceful", "chuffed"]
    other = [
        {"dialogue": n, "speaker": "A", "text": f"Line {n}", "label": x}
        for n, x in enumerate(labels)
    ]
    write_csv(tmp_path / "other.csv", other)
    write_csv(tmp_path / "all.csv", [{k: v for k, v in r.items() if k != "split"} for r in chats()])
    sources = "retrieval.sources=[all.csv, {path: other.csv, label_map: {chuffed: joy}}]"
    assert "no counterpart for peaceful" in command("bank", *quick, "retrieval.k=3", sources).err
    entries = json_lines(Path("run/bank/index/entries.jsonl"))
    assert [e["label"] for e in entries if e["source"] == "other.csv"] == ["joy", "anger", "joy"]
    assert {e["dialogue_id"][:3] for e in entries if e["source"] == "all.csv"} == {"tra"}
    monkeypatch.setattr(Encoder, "encode", None)
    command("bank", *quick, "retrieval.k=2", sources, "output=second")
    assert len(json_lines(Path("second/bank/test.jsonl"))[0]["demonstrations"]) == 2


def test_retrieving_as_published_counts_what_the_leak_rules_would_change(command, quick):
    for published in (False, True):
        command("bank", *quick, "retrieval.k=3", f"retrieval.as_published={published}")
        rows = json_lines(Path("run/data/train.jsonl"))
        own = sum(
            any(found["dialogue_id"] == row["dialogue_id"] for found in result["demonstrations"])
            for row, result in zip(rows, json_lines(Path("run/bank/train.jsonl")), strict=True)
        )
        summary = json.loads(Path("run/bank/summary.json").read_text())
        assert summary["prompts_against_leak_rules"]["train"] == own and bool(own) == published


@pytest.mark.parametrize("dataset", ["meld", "iemocap"])
def test_the_papers_bank_has_36712_entries(public_data, dataset):
    train = read_splits(DataSettings(path=str(public_data), dataset=dataset))[0]["train"]
    sources = resolve_sources(RetrievalSettings(sources=["paper"], path=public_data), dataset)
    sizes = Counter(entry.source for source in sources for entry in read_source(source, train))
    assert sorted(sizes.values()) == [5163, 7551, 9989, 14009] and sizes.total() == 36712


def test_copies_differ_only_in_case_and_punctuation():
    assert len({wording(text) for text in COPIES}) == 1 and wording("?!") != wording("...")
