"""The train stage of a classic model: fit the network along the curriculum."""

import shutil
from dataclasses import replace
from functools import partial
from itertools import groupby
from operator import itemgetter
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor
from transformers import set_seed

from ...core.stage import StageInputs
from ...core.storage import link, read_json
from ...curriculum.settings import CurriculumSettings
from ...data.settings import Reading
from ...knowledge.settings import KnowledgeSettings
from ...llm.settings import ModelSettings
from ...training.loop import fit, log_to_run
from ...training.monitor import DevSet
from ...training.plan import load_plan, small_enough_steps
from ...training.settings import TrainSettings
from ..saving import finish_training
from .features import load_features, load_windows
from .manifest import ENCODER, NETWORK, ClassicManifest
from .model import ClassicModel
from .settings import ClassicSettings
from .tuning import SOURCE


def run_stage(
    run: StageInputs,
    out: Path,
    settings: TrainSettings,
    curriculum: CurriculumSettings,
    classic: ClassicSettings,
    knowledge: KnowledgeSettings | None,
    metric: str,
    seed: int,
    reading: Reading | None,
) -> None:
    dev = DevSet.load(run, metric)
    windows, dev_windows = load_windows(run, "train"), load_windows(run, "dev")
    places = [(number, turn) for number, window in enumerate(windows) for turn in window.targets]
    plan = load_plan(run, small_enough_steps(settings, len(places)), curriculum, seed)
    set_seed(seed)
    model = ClassicModel(classic, windows[0].features.shape[1], len(dev.labels))
    model.standardise(load_features(run, "train"))

    def loss(step: int) -> Tensor:
        """A step may hold part of a window, which is still read whole."""
        wanted = groupby((places[e] for e in plan.steps[step].examples), itemgetter(0))
        parts = [replace(windows[n], targets=[turn for _, turn in turns]) for n, turns in wanted]
        return plan.loss(step, model(parts)) + model.own_loss

    log_to_run(run, out)
    score_dev = partial(model.scores, dev_windows)
    monitor = fit(model, plan.steps, loss, dev, score_dev, settings, torch.float32, seed, out)

    folder = out / "model"
    shutil.copytree(run / ENCODER, folder / ENCODER, copy_function=link)
    if knowledge:
        shutil.copytree(run / "features/templates", folder / "templates")
    save_file(model.state_dict(), folder / NETWORK)
    manifest = ClassicManifest(
        labels=dev.labels,
        temperature=monitor.best.temperature,
        base_model=ModelSettings(**read_json(run / ENCODER / SOURCE)),
        classic=classic,
        knowledge=knowledge or KnowledgeSettings(enabled=False),
        reading=reading,
    )
    finish_training(run, out, manifest, monitor, curriculum, torch.float32, seed)
