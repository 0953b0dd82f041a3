import json

import numpy as np
import pytest

from prc_emo.llm.log_probs import probabilities
from prc_emo.metrics.calibration import calibration_error, fit_temperature
from support import json_lines

LABELS = ("a", "b", "c")


def test_the_temperature_that_made_the_labels_is_found():
    generator = np.random.default_rng(0)
    scores = generator.normal(size=(5000, 3)) * 4
    gold = [generator.choice(LABELS, p=row) for row in probabilities(scores, 2.5)]
    found = fit_temperature(scores, gold, LABELS)
    assert found == pytest.approx(2.5, rel=0.05)
    before, after = (calibration_error(probabilities(scores, t), gold, LABELS) for t in (1, found))
    assert after < 0.03 and before > 0.1


def test_a_few_right_answers_do_not_make_the_model_certain():
    assert 0.3 < fit_temperature(np.eye(3), ["a", "b", "unknown"], LABELS) < 1


def test_calibration_error_weighs_each_bins_gap():
    rows = np.array([[0.9, 0.1, 0], [0.9, 0.1, 0], [0.2, 0.5, 0.3]])
    assert calibration_error(rows, ["a", "b", "b"], LABELS) == pytest.approx((2 * 0.4 + 0.5) / 3)


def test_a_runs_probabilities_are_calibrated_on_dev(plain_run):
    metrics = json.loads((plain_run / "metrics.json").read_text())
    rows = json_lines(plain_run / "predictions.dev.jsonl")
    labels, gold = tuple(rows[0]["probabilities"]), [row["gold"] for row in rows]
    stored = np.array([[*row["probabilities"].values()] for row in rows])
    temperature = metrics["temperature"]
    assert abs(temperature - 1) > 0.05
    scores = np.log(stored) * temperature
    assert fit_temperature(scores, gold, labels) == pytest.approx(temperature, rel=0.03)
    assert metrics["dev"]["calibration_error"] == pytest.approx(
        {
            "before": calibration_error(probabilities(scores), gold, labels),
            "after": calibration_error(stored, gold, labels),
        }
    )
