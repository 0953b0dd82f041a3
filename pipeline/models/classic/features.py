"""The features stage: the encoder's vectors for every turn and for its commonsense."""

from collections.abc import Sequence
from pathlib import Path

from safetensors.torch import load_file, save_file
from torch import Tensor

from ...core.progress import progress_bar
from ...core.stage import StageInputs
from ...core.storage import write_text
from ...core.templates import template_source
from ...data.dialogue import SPLITS, load_examples
from ...knowledge.kinds import COMMONSENSE
from ...knowledge.notes import Knowledge, load_notes
from ...knowledge.request import NOTHING
from ...llm.log_probs import Advance
from .encoder import UtteranceEncoder
from .manifest import ENCODER, TEMPLATE
from .windows import Window, spans, window


def run_stage(
    run: StageInputs, out: Path, commonsense: bool | None, templates: Path | None
) -> None:
    encoder, folder = UtteranceEncoder(str(run / ENCODER)), out / "features"
    folder.mkdir()
    if commonsense:
        write_text(folder / TEMPLATE, template_source("knowledge", templates))
    for split in SPLITS:
        dialogues = zip(load_examples(run, split), load_notes(run, split), strict=False)
        turns = [
            turn_texts(turn.text, notes.turns.get(index, {}), bool(commonsense))
            for dialogue, notes in dialogues
            for index, turn in enumerate(dialogue.turns)
        ]
        with progress_bar(f"features, {split}", sum(map(len, turns)), "texts") as bar:
            features = turn_features(encoder, turns, bar.update)
        save_file({"features": features}, folder / f"{split}.safetensors")


def turn_texts(text: str, known: Knowledge, commonsense: bool) -> list[str]:
    """The utterance, and then each field of its commonsense if the network takes that."""
    phrases = known.get("commonsense", {})
    return [text, *(phrases.get(field, NOTHING) for field in COMMONSENSE.fields if commonsense)]


def turn_features(
    encoder: UtteranceEncoder, turns: Sequence[Sequence[str]], advance: Advance = lambda _: None
) -> Tensor:
    """A row for each turn, with the vectors of its texts side by side."""
    texts = [text for turn in turns for text in turn]
    return encoder.features(texts, advance).view(len(turns), -1)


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
