"""The features stage: the encoder, fine-tuned or frozen, and its vector for every turn."""

import gc
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor
from transformers import set_seed

from ..data.dialogue import SPLITS, load_labels, load_taught
from ..evaluation.metrics import check_metric
from ..hardware import this_machine
from ..model.folder import ENCODER
from ..model.loading import pinned
from ..model.settings import ModelSettings
from ..progress import progress_bar
from ..storage import write_json
from .encoder import UtteranceEncoder
from .scenes import Scene, scene, spans
from .settings import EncoderSettings


def run_stage(
    run: Path, out: Path, settings: EncoderSettings, base: ModelSettings, metric: str
) -> None:
    check_metric(metric, load_labels(run))
    folder, base = out / "features", pinned(base)
    set_seed(settings.seed)
    encoder = UtteranceEncoder(base.name, base.revision, torch.float32)
    if settings.epochs:
        from .tuning import fine_tune

        fine_tune(encoder, run, settings, metric, out / ".checkpoints")
    encoder.model.save_pretrained(folder / ENCODER)
    encoder.tokenizer.save_pretrained(folder / ENCODER)
    write_json(folder / "base.json", base.model_dump(include={"name", "revision"}))
    del encoder
    gc.collect()
    # As prediction will load it, so that both get the same vectors.
    encoder = UtteranceEncoder(str(folder / ENCODER), None, this_machine().dtype)
    for split in SPLITS:
        texts = [turn.text for dialogue in load_taught(run, split) for turn in dialogue.turns]
        with progress_bar(f"features, {split}", len(texts), "utterances") as bar:
            features = encoder.features(texts, bar.update)
        save_file({"features": features}, folder / f"{split}.safetensors")


def load_features(run: Path, split: str) -> Tensor:
    """A row for each turn, labelled or not, in the order of the split."""
    return load_file(run / "features" / f"{split}.safetensors")["features"]


def load_scenes(run: Path, split: str) -> list[Scene]:
    """Their targets, end to end, are the split's labelled turns."""
    dialogues = load_taught(run, split)
    parts = load_features(run, split).split([len(dialogue.turns) for dialogue in dialogues])
    return [
        scene(dialogue, span, turns, features[span])
        for dialogue, features in zip(dialogues, parts, strict=True)
        for span, turns in spans(dialogue.targets)
    ]
