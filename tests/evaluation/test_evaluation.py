import json
import random
import re
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sklearn

from prc_emo.curriculum.wheel import Wheel
from prc_emo.evaluation.audit import shifts
from prc_emo.evaluation.slices import by_confusability, confusable_labels
from prc_emo.evaluation.verdicts import verdicts
from prc_emo.metrics.bootstrap import Estimate, difference, resampled
from prc_emo.metrics.predictions import Prediction, save_predictions
from prc_emo.metrics.results import Overlap, Results
from prc_emo.metrics.scores import Counts, LabelMetrics, compute_metrics, per_class
from support import ChatServer, browser_page, chats, cut_off, dialogue, least_contrast, write_csv

LABELS = ["anger", "joy", "neutral", "sadness"]
pairs = st.lists(st.tuples(st.sampled_from(LABELS), st.sampled_from(LABELS)), min_size=1)


@given(pairs)
def test_metrics_equal_scikit_learns(rows):
    gold, predicted = map(list, zip(*rows, strict=True))

    def f1(average, labels=None):
        return sklearn.f1_score(gold, predicted, average=average, labels=labels, zero_division=0)

    assert dict(compute_metrics(gold, predicted)) == pytest.approx(
        {
            "weighted_f1": f1("weighted"),
            "accuracy": sklearn.accuracy_score(gold, predicted),
            "macro_f1": f1("macro"),
            "micro_f1_without_neutral": f1("micro", ["anger", "joy", "sadness"]),
        }
    )
    expected = sklearn.precision_recall_fscore_support(
        gold, predicted, labels=LABELS, average=None, zero_division=0
    )
    found = [list(dict(row).values()) for row in per_class(gold, predicted, LABELS).values()]
    np.testing.assert_allclose(found, np.transpose(expected))


@given(pairs, st.lists(st.integers(1, 3), min_size=3, max_size=3))
def test_weighting_a_dialogue_is_repeating_it(rows, weights):
    groups = np.arange(len(rows)) % 3
    counts = Counts.of(*zip(*rows, strict=True), groups)
    found = counts.weighted(np.array(weights[: groups.max() + 1])).scores()
    repeated = [row for row, group in zip(rows, groups, strict=True) for _ in range(weights[group])]
    assert found == pytest.approx(dict(compute_metrics(*zip(*repeated, strict=True))))


def run_with(wrong, dialogues=100, turns=5):
    """Predictions that are wrong in the given dialogues, and right in the others."""
    return [
        Prediction(
            **{"dialogue_id": str(d), "turn": turn, "speaker": "A", "text": "x", "gold": "joy"},
            label="anger" if d in wrong else "joy",
            probabilities={},
        )
        for d in range(dialogues)
        for turn in range(turns)
    ]


def test_the_interval_is_as_wide_as_dialogues_and_not_utterances_make_it():
    found = Estimate.of(resampled(run_with(range(50), turns=20))["accuracy"])
    # 1.96 * sqrt(0.25 / 100) on either side; 2,000 independent utterances would give 0.022.
    assert (found.value, found.low, found.high) == pytest.approx((0.5, 0.402, 0.598), abs=0.011)


def test_pairing_finds_a_small_steady_gain_and_seeds_widen_the_interval():
    worse, better = run_with(range(50)), run_with(range(44))
    paired = Estimate.of(difference([worse], [better], "accuracy"))
    assert paired.value == pytest.approx(0.06) and 0 < paired.low < paired.high < 0.12
    unsteady = Estimate.of(
        difference([worse], [run_with(range(28)), run_with(range(60))], "accuracy")
    )
    assert unsteady.value == pytest.approx(0.06) and unsteady.low < 0


def test_compare(command, plain_run):
    runs = {"a": run_with(range(50)), "b/seed-1": run_with(range(40)), "c": run_with((), 49)}
    runs["b/seed-2"] = random.Random(0).sample(runs["b/seed-1"], 500)
    metrics = json.loads((plain_run / "metrics.json").read_text())
    for name, predictions in runs.items():
        save_predictions(Path(name), "test", predictions)
        Path(name, "metrics.json").write_text(json.dumps(metrics | {"metric": "accuracy"}))
        Path(name, "recipe.yaml").write_text(f"seed: {ord(name[-1])}")
    text = command("compare", "a", "b").out
    assert "B - A  +10.00 [+" in text and "B scores higher" in text and "mean of 2 runs" in text
    assert "+0.00 [+0.00, +0.00]" in command("compare", "a", "a").out
    assert "different utterances" in command("compare", "a", "c", code=2).err
    assert "no evaluated run" in command("compare", "a", "nowhere", code=2).err
    Path("b/seed-2/recipe.yaml").write_text("train: {epochs: 9}")
    assert "more than their seed" in command("compare", "a", "b", code=2).err
    Path("a/metrics.json").write_text('{"metric": "accu')
    assert "metrics.json is damaged" in command("compare", "a", "a", code=2).err


def test_neutral_is_left_out_under_its_other_names_and_must_exist(command, quick, tmp_path):
    assert (
        compute_metrics(["no emotion", "joy"], ["no emotion"] * 2)["micro_f1_without_neutral"] == 0
    )
    write_csv(tmp_path / "chats.csv", [row | {"label": row["label"][:3]} for row in chats()])
    error = command("run", *quick, "metric=micro_f1_without_neutral", code=2).err
    assert "needs a label called neutral" in error


def test_shifts_and_confusable_labels_are_hcls():
    talks = [dialogue("A|.|joy", "B|.|", "B|.|joy", "A|.|anger"), dialogue("A|.|joy")]
    assert shifts(talks) == [False, False, True, False]
    wheel = Wheel(("happy", "sad", "neutral", "angry", "excited", "frustrated"), {})
    assert confusable_labels(wheel) == ["happy", "sad", "excited", "frustrated"]
    # DAG-ERC's published F1 and shares by label give the groups' published F1 (HCL, Table 5).
    f1, shares = [47.59, 79.83, 69.36, 66.67, 66.79, 68.66], [8.8, 15.1, 23.7, 10.5, 18.4, 23.5]
    classes = {
        x: LabelMetrics(f1=f, support=round(10 * n))
        for x, f, n in zip(wheel.labels, f1, shares, strict=True)
    }
    groups = by_confusability(classes, wheel)
    assert [g.weighted_f1 for g in groups.values()] == pytest.approx([67.88, 68.53], abs=0.01)


def test_the_report_is_whole_self_contained_and_keeps_text_as_text(command, quick, tmp_path):
    rows = [row | {"text": f"<script>{{{{ 7*7 }}}} {row['text']}"} for row in chats()]
    for row in rows:
        row["label"] = row["label"].replace("joy", "<b>joy")
    rows[-1]["label"] = "only in test"
    write_csv(tmp_path / "chats.csv", rows)
    with ChatServer().running() as llm:
        command("run", *quick, *llm, "retrieval.k=2", "curriculum.schedule=nested")
    page = Path("run/report.html").read_text()
    test = json.loads(Path("run/metrics.json").read_text())["test"]
    assert f"<b>{100 * test['weighted_f1']:.1f}</b>" in page
    assert test["per_class"]["only in test"]["support"] == 1
    assert "<script" not in page and "<b>joy" not in page and "&lt;script&gt;{{ 7*7 }}" in page
    assert not re.search(r'(src|href)="(?!#)', page) and page.count("<svg") == 2
    for part in ("llm profile", "llm implicit", "Similar.", "soft targets", "later turns included"):
        assert part in page
    assert "In live use those do not exist yet" in page
    for name in ("confusion", "learning-curve", "difficulty"):
        assert Path(f"run/figures/{name}.pdf").read_bytes().startswith(b"%PDF")
    assert "&lt;b&gt;joy" in Path("run/figures/confusion.svg").read_text()


@pytest.fixture
def known_mistakes(command):
    """Another system's report on MELD's seven labels. It takes half of fear for neutral."""
    labels = ["anger", "disgust", "fear", "joy", "neutral", "neutral", "sadness", "surprise"] * 200
    rows = [
        {"dialogue": n // 8, "speaker": "AB"[n % 2], "text": "word " * (1 + n % 8), "label": label}
        | {"said": "neutral" if label == "fear" and n % 16 < 8 else label}
        for n, label in enumerate(labels)
    ]
    write_csv(Path("all.csv"), rows)
    command("score", "all.csv", "all.csv", "--column", "said", "-o", "scores")
    return Path("scores").absolute()


def test_slices_by_speaker_length_and_position(known_mistakes):
    found = json.loads((known_mistakes / "metrics.json").read_text())["test"]["breakdown"]
    assert {
        kind: {name: (row["utterances"], round(row["accuracy"], 3)) for name, row in rows.items()}
        for kind, rows in found.items()
    } == {
        "speaker": {"A": (800, 0.875), "B": (800, 1)},
        "length": {"1 to 3 words": (600, 0.833), "4 to 9 words": (1000, 1)},
        "position": {
            "the first turn": (200, 1),
            "turns 2 to 5": (800, 0.875),
            "turns 6 to 15": (600, 1),
        },
    }


def test_the_report_opens_with_verdicts_and_can_be_read_anywhere(known_mistakes, plain_run):
    with browser_page(viewport={"width": 375, "height": 800}) as (page, faults):
        for folder, theme in product((plain_run, known_mistakes), ("light", "dark")):
            page.emulate_media(color_scheme=theme)
            page.goto((folder / "report.html").as_uri())
            assert not cut_off(page) and least_contrast(page, "td, th, p, small") >= 4.5
        quality, confused, leaks = page.locator("#verdicts li").all_text_contents()
    assert (
        "clearly better than always guessing “neutral”" in quality
        and "94% of turns against 25%" in quality
    )
    assert confused == "It most often takes “fear” for “neutral” (50% of the “fear” turns)."
    assert leaks.startswith("A leak cannot be ruled out") and not faults


def test_a_leak_and_a_useless_model_are_called_that(plain_run):
    results = Results.load(plain_run)
    assert verdicts(results, None)[2].startswith("No leak")
    changes = {"overlap": Overlap(dialogues=1, utterances=4)}
    changes["intervals"] = {"weighted_f1": Estimate(0.5, 0, 1)}
    found = verdicts(
        results.model_copy(update={"test": results.test.model_copy(update=changes)}), None
    )
    assert "cannot be told from" in found[0] and found[2].startswith("Something leaked")
