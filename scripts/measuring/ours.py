"""The product's own training and scoring, on a workload."""

from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from transformers import TrainerCallback

from prc_emo.core.hardware import this_machine
from prc_emo.llm.loading import load_base_model
from prc_emo.llm.memory import scoring_budget
from prc_emo.llm.scoring import LocalScorer
from prc_emo.llm.settings import ModelSettings
from prc_emo.models.language.objective import Objective
from prc_emo.models.language.trainer import make_trainer
from prc_emo.training.plan import TrainingPlan
from prc_emo.training.steps import Step

from .meter import Lap, Meter
from .workload import SETTINGS, Workload


def train(
    base: ModelSettings, work: Workload, kind: str, rounds: Sequence[Sequence[list[int]]]
) -> list[Lap]:
    """A round is several steps."""
    steps = [Step(1, examples) for some in rounds for examples in some]
    labels = len(work.answers.trained)
    targets = [np.eye(labels)] * len(steps)
    plan = TrainingPlan(work.gold, steps, targets, [1] * labels)
    objective = Objective(work.prompts[kind], work.answers.trained, plan, whole_prompt=False)
    ends = dict(zip(accumulate(map(len, rounds)), rounds, strict=True))
    with TemporaryDirectory() as folder:
        settings = SETTINGS.model_copy(update={"report_to": "none"})
        trainer = make_trainer(base, settings, objective, 0, Path(folder))
        meter = Meter(trainer.model)

        class Timing(TrainerCallback):  # type: ignore[misc]
            def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
                if state.global_step in ends:
                    meter.lap(sum(map(len, ends[state.global_step])))

        trainer.add_callback(Timing())
        trainer.train()
    return meter.laps


def predict(
    base: ModelSettings, work: Workload, kind: str, rounds: Sequence[Sequence[int]]
) -> list[Lap]:
    model = load_base_model(base, this_machine())
    budget = base.tokens_per_pass or scoring_budget(model, max(map(len, work.prompts[kind])))
    scorer, meter = LocalScorer(model, work.answers.scored, budget), Meter(model)
    for examples in rounds:
        scorer.scores([work.prompts[kind][example] for example in examples])
        meter.lap(len(examples))
    return meter.laps
