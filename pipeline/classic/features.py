"""The features stage: the encoder's vector for every turn."""

from pathlib import Path

from safetensors.torch import load_file, save_file
from torch import Tensor

from ..data.dialogue import SPLITS, load_taught
from ..model.folder import ENCODER
from ..progress import progress_bar
from .encoder import UtteranceEncoder
from .scenes import Scene, scene, spans


def run_stage(run: Path, out: Path) -> None:
    encoder, folder = UtteranceEncoder(str(run / ENCODER)), out / "features"
    folder.mkdir()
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
