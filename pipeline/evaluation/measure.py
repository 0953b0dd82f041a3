"""Every figure of metrics.json for one set of predictions, whoever made them."""

from collections import Counter
from collections.abc import Sequence
from itertools import compress

import numpy as np

from ..curriculum.wheel import Wheel
from ..data.dialogue import Dialogue, gold_labels
from ..data.versions import are_learnt
from ..llm.log_probs import probabilities
from ..metrics.bootstrap import Estimate, resampled
from ..metrics.calibration import calibration_error
from ..metrics.predictions import Prediction, gold_and_predicted
from ..metrics.results import Majority, Overlap, SplitResults
from ..metrics.scores import compute_metrics, per_class
from ..models.manifest import Manifest
from .audit import shifts
from .slices import breakdown, by_confusability, by_shift


def measure(
    found: Sequence[Prediction],
    dialogues: Sequence[Dialogue],
    wheel: Wheel,
    train: Sequence[Dialogue] = (),
    temperature: float | None = None,
) -> SplitResults:
    """`found` has a prediction for each labelled turn. Calibration needs the `temperature`."""
    gold, predicted = gold_and_predicted(found)
    classes = per_class(gold, predicted, wheel.labels)
    learnt = [dialogue for dialogue in train if dialogue.targets]
    copies = list(compress(dialogues, are_learnt(dialogues, learnt)))
    [(majority, _)] = Counter(gold_labels(train) or gold).most_common(1)
    pairs, calibration = Counter(zip(gold, predicted, strict=True)), {}
    if temperature:
        after = np.array([list(row.probabilities.values()) for row in found])
        before = probabilities(np.log(after.clip(1e-300)) * temperature)
        calibration = {
            "before": calibration_error(before, gold, wheel.labels),
            "after": calibration_error(after, gold, wheel.labels),
        }
    return SplitResults(
        **dict(compute_metrics(gold, predicted)),
        utterances=len(gold),
        overlap=Overlap(dialogues=len(copies), utterances=len(gold_labels(copies))),
        intervals={name: Estimate.of(samples) for name, samples in resampled(found).items()},
        calibration_error=calibration,
        per_class=classes,
        slices={**by_shift(found, shifts(dialogues)), **by_confusability(classes, wheel)},
        breakdown=breakdown(found),
        confusion={true: {said: pairs[true, said] for said in classes} for true in classes},
        majority=Majority(label=majority, **dict(compute_metrics(gold, [majority] * len(gold)))),
    )


def saw_later_turns(manifest: Manifest) -> dict[str, bool]:
    return {
        "history": bool(manifest.describe("").later_turns),
        "profiles": manifest.knowledge.sees_later_turns,
    }
