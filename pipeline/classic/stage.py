"""The train stage of a classic model: fit the network along the curriculum."""

import shutil
from dataclasses import replace
from itertools import groupby
from operator import itemgetter
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor
from transformers import set_seed

from ..curriculum.settings import CurriculumSettings
from ..data.dialogue import gold_labels, load_labels, load_split
from ..data.settings import Reading
from ..evaluation.metrics import check_metric
from ..model.folder import ENCODER, NETWORK, Manifest
from ..model.settings import ModelSettings
from ..storage import link, read_json
from ..training.monitor import judged, require_finite
from ..training.record import log_to_run, write_record
from ..training.settings import TrainSettings
from ..training.syllabus import load_syllabus
from .features import load_features, load_scenes
from .fitting import fit
from .model import ClassicModel
from .settings import ClassicSettings
from .tuning import SOURCE

FEWEST_STEPS = 20  # an epoch. The network starts from nothing, so a small dataset needs small steps


def run_stage(
    run: Path,
    out: Path,
    settings: TrainSettings,
    curriculum: CurriculumSettings,
    classic: ClassicSettings,
    metric: str,
    seed: int,
    reading: Reading | None,
) -> None:
    labels = load_labels(run)
    check_metric(metric, labels)
    scenes, dev = load_scenes(run, "train"), load_scenes(run, "dev")
    dev_gold = gold_labels(load_split(run, "dev"))
    places = [(number, turn) for number, scene in enumerate(scenes) for turn in scene.targets]
    size = max(min(settings.utterances_per_step, len(places) // FEWEST_STEPS), 1)
    settings = settings.model_copy(update={"utterances_per_step": size})
    syllabus = load_syllabus(run, settings, curriculum, seed)
    set_seed(seed)
    model = ClassicModel(classic, scenes[0].features.shape[1], len(labels))
    model.standardise(load_features(run, "train"))

    def loss(step: int) -> Tensor:
        """HCL's Equation 3. A step may hold part of a scene, which is still read whole."""
        wanted = groupby((places[e] for e in syllabus.steps[step].examples), itemgetter(0))
        found: Tensor = model([replace(scenes[n], targets=[t for _, t in ts]) for n, ts in wanted])
        weights = np.array([weight * target for target, weight in syllabus.aims(step)])
        return require_finite(-(torch.from_numpy(weights).to(found) * found).sum(1).mean(), step)

    def score_dev() -> dict[str, float]:
        return judged(model.scores(dev), dev_gold, labels, metric)

    log_to_run(run, out)
    checkpoints, steps = out / ".checkpoints", syllabus.steps
    monitor = fit(model, steps, loss, score_dev, metric, settings, torch.float32, seed, checkpoints)

    folder = out / "model"
    shutil.copytree(run / ENCODER, folder / ENCODER, copy_function=link)
    save_file(model.state_dict(), folder / NETWORK)
    manifest = Manifest(
        labels=labels,
        temperature=monitor.best["temperature"],
        base_model=ModelSettings(**read_json(run / ENCODER / SOURCE)),
        classic=classic,
        reading=reading,
    )
    manifest.named_after(folder / NETWORK).save(folder)
    write_record(run, out, monitor, settings, curriculum, metric, torch.float32, seed)
