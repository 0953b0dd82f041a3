"""The train stage of a context encoder: fine-tune it along the curriculum."""

import random
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby
from pathlib import Path

from torch import Tensor
from transformers import set_seed

from ...core.hardware import this_machine
from ...core.stage import StageInputs
from ...curriculum.settings import CurriculumSettings
from ...data.dialogue import Dialogue, Passage, labelled_passages, load_examples
from ...data.settings import Reading
from ...llm.loading import pinned
from ...llm.settings import ModelSettings
from ...training.loop import fit, log_to_run
from ...training.monitor import DevSet
from ...training.plan import load_plan, small_enough_steps
from ...training.settings import TrainSettings
from ..saving import finish_training
from .manifest import EncoderManifest
from .model import ContextEncoder
from .passes import scores
from .settings import ContextSettings

# Passages in a step. One passage often has a single label, and steps like that teach an encoder to
# give every turn the same vector.
MIXED = 3


def run_stage(
    run: StageInputs,
    out: Path,
    settings: TrainSettings,
    curriculum: CurriculumSettings,
    context: ContextSettings,
    base: ModelSettings,
    metric: str,
    seed: int,
    reading: Reading | None,
) -> None:
    dev, base, dtype = DevSet.load(run, metric), pinned(base), this_machine().dtype
    places = [(d, turn) for d in load_examples(run, "train") for turn in d.targets]
    plan = load_plan(run, small_enough_steps(settings, len(places)), curriculum, seed, MIXED)
    set_seed(seed)
    model = ContextEncoder(base.name, base.revision, context, len(dev.labels))
    model.require_masking()
    # A third of a base encoder's weights, of which a step would touch a few rows.
    model.encoder.get_input_embeddings().requires_grad_(False)

    sample = (p for step in plan.steps[:8] for p in _passages(step.examples, places))
    model.centre([window for p in sample for window in model.windows.for_training(p, 0.5)])

    def loss(step: int) -> Tensor:
        chance, smoothing = random.Random(f"{seed} {step}"), context.label_smoothing
        passages = _passages(plan.steps[step].examples, places)
        windows = [w for p in passages for w in model.windows.for_training(p, chance.random())]
        found = model.log_probabilities(windows)
        mixed: Tensor = (1 - smoothing) * plan.loss(step, found) - smoothing * found.mean()
        return mixed

    held_out = labelled_passages(load_examples(run, "dev"))
    dev_windows = [window for passage in held_out for window in model.windows.for_scoring(passage)]
    score_dev = partial(scores, model.network, dev_windows)
    log_to_run(run, out)
    monitor = fit(model, plan.steps, loss, dev, score_dev, settings, dtype, seed, out)

    model.save(out / "model")
    manifest = EncoderManifest(
        labels=dev.labels,
        temperature=monitor.best.temperature,
        base_model=base,
        encoder=context,
        reading=reading,
    )
    finish_training(run, out, manifest, monitor, curriculum, dtype, seed)


def _passages(examples: Sequence[int], places: list[tuple[Dialogue, int]]) -> Iterator[Passage]:
    """Each run of consecutive examples from one dialogue."""
    for _, run in groupby(enumerate(examples), lambda e: (e[1] - e[0], places[e[1]][0].id)):
        dialogues, turns = zip(*(places[example] for _, example in run), strict=True)
        yield Passage(dialogues[0], turns)
