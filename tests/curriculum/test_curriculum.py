from collections import Counter
from math import cos, radians

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from prc_emo.curriculum.difficulty import difficulty
from prc_emo.curriculum.schedule import Epoch, assign_buckets, plan_epochs, step_targets
from prc_emo.curriculum.settings import CurriculumSettings
from prc_emo.curriculum.soft_targets import decayed, initial_targets
from prc_emo.curriculum.wheel import ANGLES, Wheel
from prc_emo.data.dialogue import gold_labels
from prc_emo.data.settings import SourceSettings
from prc_emo.data.source import read_dialogues
from support import dialogue, read_csv

IEMOCAP = Wheel(("happy", "sad", "neutral", "angry", "excited", "frustrated"), {})
COS36 = cos(radians(36))


def test_difficulty_matches_the_released_values(public_data):
    expected = read_csv(public_data / "expected" / "difficulty.csv")
    found = {}
    for file in {row["file"] for row in expected}:
        dialogues = read_dialogues(SourceSettings(path=str(public_data / "prc-emo" / file)))
        wheel = Wheel(tuple(set(gold_labels(dialogues))), {})
        found |= {(file, d.id): difficulty(d, wheel, CurriculumSettings()) for d in dialogues}
    assert len(found) == len(expected) == 234
    for row in expected:
        assert found[row["file"], row["dialogue"]] == pytest.approx(
            float(row["difficulty"]), abs=1e-6
        )


@pytest.mark.parametrize(
    ("measure", "shifts"),
    [
        ("hcl", 3),
        ("same-speaker", 2),
        ("same-speaker-weighted", (COS36 + 0.4) + (1 / 6 + 0.4)),
        ("prc-emo", (COS36 + 0.4) + (1 / 6 + 0.4) + 0.4 + 0.4),
    ],
)
def test_each_measure_by_hand(measure, shifts):
    talk = dialogue("A|.|happy", "B|.|sad", "C|.|", "A|.|excited", "A|.|neutral")
    found = difficulty(talk, IEMOCAP, CurriculumSettings(difficulty=measure))
    assert found == pytest.approx((shifts + 2) / (4 + 2))


def test_a_label_off_the_wheel_counts_unweighted_until_it_is_placed():
    talk, labels = dialogue("A|.|happy", "A|.|chuffed"), ("happy", "chuffed")
    for place, weight in ((None, 1), ("63", COS36 + 0.4), ("excited", COS36 + 0.4)):
        settings = CurriculumSettings(wheel={"Chuffed": place} if place else {})
        wheel = Wheel(labels, settings.wheel)
        assert wheel.unplaced == ([] if place else ["chuffed"])
        assert difficulty(talk, wheel, settings) == pytest.approx((weight + 1) / 3)


@given(
    st.lists(st.tuples(st.floats(0, 2), st.integers(1, 30)), min_size=1, max_size=40),
    st.integers(1, 6),
)
def test_buckets_rise_with_difficulty_and_are_about_equal(dialogues, count):
    scores, sizes = zip(*dialogues, strict=True)
    buckets = assign_buckets(scores, sizes, count)
    ordered = [bucket for _, bucket in sorted(zip(scores, buckets, strict=True))]
    assert ordered == sorted(ordered)
    assert set(buckets) == set(range(1, max(buckets) + 1)) and max(buckets) <= count
    totals = Counter()
    for bucket, size in zip(buckets, sizes, strict=True):
        totals[bucket] += size
    assert max(totals.values()) <= sum(sizes) / count + max(sizes)


@pytest.mark.parametrize(
    ("changes", "epochs", "expected"),
    [
        ({}, 4, "1 2 2 2"),
        ({"enabled": False}, 2, "2 2"),
        ({"epochs_per_bucket": 2}, 5, "1 1 2 2 2"),
        ({}, 1, "2"),
        ({"buckets": 6}, 3, "2 4 6"),
        ({"schedule": "uc"}, 3, "2s 2s 2s"),
        ({"schedule": "nested"}, 3, "1s 2s 2s"),
        ({"schedule": "ccf"}, 4, "1 2 2s 2s"),
        ({"schedule": "ucf"}, 4, "2s 2s 1 2"),
        ({"schedule": "ucf"}, 2, "2s 2"),
    ],
)
def test_schedules(changes, epochs, expected):
    plan = plan_epochs(CurriculumSettings(**changes), epochs)
    assert " ".join(f"{epoch.buckets}{'s' * epoch.soft}" for epoch in plan) == expected


def test_soft_targets_by_hand():
    # Happy is 36 degrees from excited, 1/6 like neutral, and opposite in valence to the rest.
    start = initial_targets(IEMOCAP)
    np.testing.assert_allclose(start[0], [0.506154, 0, 0.084359, 0, 0.409487, 0], atol=1e-6)
    np.testing.assert_allclose(start[2], np.array([1, 1, 6, 1, 1, 1]) / 11)
    # S = 0.493846, so 1 + 0.75 S = 1.370385.
    once = decayed(start, 0.75)
    np.testing.assert_allclose(once[0], [0.729722, 0, 0.046169, 0, 0.224109, 0], atol=1e-6)


@given(st.lists(st.sampled_from([*ANGLES, "odd"]), min_size=2, unique=True), st.floats(0.05, 0.95))
def test_rows_sum_to_one_sharpen_and_reach_one_hot(labels, epsilon):
    targets = initial_targets(Wheel(tuple(labels), {}))
    for _ in range(200):
        np.testing.assert_allclose(targets.sum(1), 1)
        before, targets = targets, decayed(targets, epsilon)
        assert (targets.diagonal() >= before.diagonal() - 1e-12).all() and (targets >= 0).all()
    assert (targets == np.eye(len(labels))).all()


def test_targets_decay_on_time_and_start_again_when_a_bucket_is_merged():
    epochs = [Epoch(1, True)] * 3 + [Epoch(2, True)] * 5 + [Epoch(2)]
    found = step_targets(epochs, IEMOCAP, CurriculumSettings(decay_steps=2, decay=0.5))
    start = initial_targets(IEMOCAP)
    once = decayed(start, 0.5)
    expected = [start, start, once, start, start, once, once, decayed(once, 0.5), np.eye(6)]
    np.testing.assert_array_equal(list(found), expected)
