"""The prompts stage: token ids for every labelled turn of every split."""

import logging
from collections.abc import Iterator, Sequence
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
    Dialogue,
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
from .speakers import Roster, roster_of

log = logging.getLogger(__name__)


def run_stage(
    run: StageInputs,
    out: Path,
    settings: PromptSettings,
    model: str,
    revision: str | None,
    other_tasks: Sequence[str] | None,
) -> None:
    folder = out / "prompts"
    tokenizer = load_tokenizer(model, revision)
    frame = ChatFrame.of(tokenizer, settings.chat)
    roster: Roster = ()
    if settings.numbered_speakers:
        roster = roster_of(load_examples(run, "train"))
        write_json(folder / "roster.json", roster)
    encoder = ChatEncoder(tokenizer, frame)
    builder = PromptBuilder(settings, load_labels(run), encoder, roster=roster)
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
        _save(prompts, folder / f"{split}.safetensors")
        lengths = np.array([len(prompt) for prompt in prompts])
        log.info(
            "  %s: %d prompts of %.0f tokens on average, %d at most",
            split,
            len(prompts),
            lengths.mean(),
            lengths.max(),
        )
    if other_tasks:
        dialogues = list(map(builder.as_shown, load_examples(run, "train")))
        _write_other_tasks(run, folder / "tasks", builder, dialogues, other_tasks)


def _write_other_tasks(
    run: StageInputs,
    folder: Path,
    builder: PromptBuilder,
    dialogues: Sequence[Dialogue],
    tasks: Sequence[str],
) -> None:
    """InstructERC's two other tasks. Speaker identification takes unlabelled turns too."""
    folder.mkdir()
    if "impact" in tasks:
        known = zip(dialogues, load_notes(run, "train"), strict=False)
        prompts = [
            builder.impact_prompt(d, turn, notes) for d, notes in known for turn in d.targets
        ]
        _save(prompts, folder / "impact.safetensors")
    if "speaker" in tasks:
        every = (builder.speaker_prompt(turn) for d in dialogues for turn in d.turns)
        pairs = [(p, name) for p, name in every if len(p + name) <= builder.settings.max_tokens]
        _save([prompt for prompt, _ in pairs], folder / "speaker.safetensors")
        _save([answer for _, answer in pairs], folder / "speaker_answers.safetensors")


def _save(prompts: Sequence[Sequence[int] | NDArray[np.int32]], path: Path) -> None:
    ends = np.cumsum([len(prompt) for prompt in prompts])
    save_file({"tokens": np.concatenate(prompts, dtype=np.int32), "ends": ends}, path)


def load_prompts(run: RunFiles, name: str) -> list[NDArray[np.int32]]:
    """`name` is a split, which has a prompt for each labelled turn in order, or a task."""
    arrays = load_file(run / f"prompts/{name}.safetensors")
    return np.split(arrays["tokens"], arrays["ends"][:-1])


def load_answers(run: RunFiles) -> Answers:
    return Answers(**read_json(run / "prompts/answers.json"))


def load_roster(run: RunFiles) -> Roster:
    return tuple(read_json(run / "prompts/roster.json"))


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
