"""The features stage: the encoder's vector for every turn."""

from pathlib import Path

from safetensors.torch import load_file, save_file
from torch import Tensor

from ...core.progress import progress_bar
from ...core.stage import StageInputs
from ...data.dialogue import SPLITS, load_examples
from .encoder import UtteranceEncoder
from .manifest import ENCODER
from .windows import Window, spans, window


def run_stage(run: StageInputs, out: Path) -> None:
    encoder, folder = UtteranceEncoder(str(run / ENCODER)), out / "features"
    folder.mkdir()
    for split in SPLITS:
        texts = [turn.text for dialogue in load_examples(run, split) for turn in dialogue.turns]
        with progress_bar(f"features, {split}", len(texts), "utterances") as bar:
            features = encoder.features(texts, bar.update)
        save_file({"features": features}, folder / f"{split}.safetensors")


def load_features(run: StageInputs, split: str) -> Tensor:
    """A row for each turn, labelled or not, in the order of the split."""
    return load_file(run / f"features/{split}.safetensors")["features"]


def load_windows(run: StageInputs, split: str) -> list[Window]:
    """Windows whose targets, taken in order, are the split's labelled turns."""
    dialogues = load_examples(run, split)
    parts = load_features(run, split).split([len(dialogue.turns) for dialogue in dialogues])
    return [
        window(dialogue, span, turns, features[span])
        for dialogue, features in zip(dialogues, parts, strict=True)
        for span, turns in spans(dialogue.targets)
    ]
