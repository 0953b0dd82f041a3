import json
import random
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sklearn

from prc_emo.curriculum.wheel import Wheel
from prc_emo.evaluation.audit import shifts
from prc_emo.evaluation.slices import by_confusability, confusable_labels
from prc_emo.metrics.bootstrap import Estimate, difference, resampled
from prc_emo.metrics.predictions import Prediction, save_predictions
from prc_emo.metrics.scores import Counts, LabelMetrics, compute_metrics, per_class
from support import ChatServer, chats, dialogue, write_csv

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
    runs = {"a": run_with(range(50)), "b/seed-1": run_with(range(40)), "c": run_with((), 99)}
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
