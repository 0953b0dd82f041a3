"""The prompts stage: token ids for every labelled turn of every split."""

import logging
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file

from ..core.progress import progress_bar
from ..core.stage import RunFiles, StageInputs
from ..core.storage import read_json, write_json, write_text
from ..core.templates import template_source
from ..data.dialogue import (
    SPLITS,
    gold_labels,
    labelled_passages,
    load_examples,
    load_labels,
    turns_of,
)
from ..knowledge.notes import load_notes
from ..llm.chat import ChatEncoder, ChatFrame
from ..llm.loading import load_tokenizer
from ..retrieval.entries import load_demonstrations
from .answers import Answers
from .builder import PromptBuilder
from .settings import PromptSettings

log = logging.getLogger(__name__)


def run_stage(
    run: StageInputs, out: Path, settings: PromptSettings, model: str, revision: str | None
) -> None:
    folder = out / "prompts"
    tokenizer = load_tokenizer(model, revision)
    frame = ChatFrame.of(tokenizer, settings.chat)
    builder = PromptBuilder(settings, load_labels(run), ChatEncoder(tokenizer, frame))
    write_json(folder / "frame.json", frame.model_dump())
    write_json(folder / "answers.json", asdict(builder.answers))
    for name in ("recognition", "knowledge"):
        write_text(
            folder / "templates" / f"{name}.jinja", template_source(name, settings.templates)
        )
    for split in SPLITS:
        dialogues = load_examples(run, split)
        parts = load_notes(run, split), load_demonstrations(run, split)
        prompts = []
        with progress_bar(f"prompts, {split}", len(gold_labels(dialogues)), "utterances") as bar:
            for prompt in builder.build(labelled_passages(dialogues), *parts):
                prompts.append(prompt.tokens)
                bar.update()
        lengths = np.array([len(prompt) for prompt in prompts])
        arrays: dict[str, np.ndarray] = {
            "tokens": np.concatenate(prompts),
            "ends": lengths.cumsum(),
        }
        save_file(arrays, folder / f"{split}.safetensors")
        log.info(
            "  %s: %d prompts of %.0f tokens on average, %d at most",
            split,
            len(prompts),
            lengths.mean(),
            lengths.max(),
        )


def load_prompts(run: RunFiles, split: str) -> list[NDArray[np.int32]]:
    """One prompt for each labelled turn, in the order of the split."""
    arrays = load_file(run / f"prompts/{split}.safetensors")
    return np.split(arrays["tokens"], arrays["ends"][:-1])


def load_answers(run: RunFiles) -> Answers:
    return Answers(**read_json(run / "prompts/answers.json"))


def load_frame(run: RunFiles) -> ChatFrame:
    return ChatFrame.model_validate(read_json(run / "prompts/frame.json"))


def show_prompts(run: StageInputs, model: str, revision: str | None, count: int) -> Iterator[str]:
    """Training prompts as the model sees them, with the supervised tokens in ⟦brackets⟧."""
    decode = load_tokenizer(model, revision).decode
    answers = dict(zip(load_labels(run), load_answers(run).trained, strict=True))
    turns = turns_of(labelled_passages(load_examples(run, "train")))
    for (dialogue, index), prompt in zip(turns, load_prompts(run, "train")[:count], strict=False):
        supervised = "".join(f"⟦{decode([t])}⟧" for t in answers[str(dialogue.turns[index].label)])
        yield f"--- dialogue {dialogue.id}, turn {index}, {len(prompt)} tokens ---"
        yield decode(prompt.tolist()) + supervised
