"""The knowledge stage: each kind of knowledge for every dialogue."""

import logging
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

from ..core.stage import StageInputs
from ..core.storage import cached_revision, write_json, write_jsonl
from ..data.dialogue import SPLITS, Dialogue, Passage, labelled_passages, load_split
from .ask import Asker
from .questions import Question, Questioner
from .request import Request
from .settings import KnowledgeSettings

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Case:
    """A dialogue with all that is asked about it."""

    split: str
    dialogue: Dialogue
    questions: list[Question]


def load_cases(
    run: Path, settings: KnowledgeSettings, templates: Path | None, context: bool = False
) -> list[Case]:
    """Knowledge can be counted and imported for a recipe that has it switched off."""
    questioner = Questioner(settings.model_copy(update={"enabled": True}), templates, context)
    return [
        Case(split, dialogue, list(questioner.questions(Passage(dialogue, dialogue.targets))))
        for split in SPLITS
        for dialogue in load_split(run, split)
    ]


def requests_of(cases: list[Case]) -> list[Request]:
    return [question.request for case in cases for question in case.questions]


def run_stage(
    run: StageInputs,
    out: Path,
    settings: KnowledgeSettings,
    templates: Path | None,
    context: bool | None,
) -> None:
    if not settings.enabled:
        log.info("  off")
        return
    splits = {split: labelled_passages(load_split(run, split)) for split in SPLITS}
    passages, questioner = (
        list(chain(*splits.values())),
        Questioner(settings, templates, bool(context)),
    )
    with closing(Asker(settings)) as asker:
        notes = questioner.notes(passages, asker)
    remaining = iter(notes)
    for split, members in splits.items():
        rows = (found.model_dump() for found in islice(remaining, len(members)))
        write_jsonl(out / "knowledge" / f"{split}.jsonl", rows)
    asked = sum(
        len(questioner.subjects(kind, passage))
        for passage in passages
        for kind in settings.wanted.values()
    )
    answered = sum(len(known) for n in notes for known in (*n.turns.values(), *n.speakers.values()))
    summary = {
        "model": settings.model,
        "revision": cached_revision(settings.model, settings.revision),
        "asked": asked,
        "missing": asked - answered,
    }
    write_json(out / "knowledge" / "summary.json", summary)
