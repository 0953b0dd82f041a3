"""The knowledge stage: interpretations and profiles for every dialogue."""

import logging
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from ..data.dialogue import SPLITS, Dialogue, load_split
from ..errors import UserError
from ..storage import cached_revision, write_json, write_jsonl
from .ask import answers_to, distinct
from .backends.interface import backend_name
from .cache import Cache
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


def load_cases(run: Path, settings: KnowledgeSettings, templates: Path | None) -> list[Case]:
    questioner = Questioner(settings, templates)
    return [
        Case(split, dialogue, list(questioner.questions(dialogue, dialogue.targets)))
        for split in SPLITS
        for dialogue in load_split(run, split)
    ]


def requests_of(cases: list[Case]) -> list[Request]:
    return [question.request for case in cases for question in case.questions]


def run_stage(run: Path, out: Path, settings: KnowledgeSettings, templates: Path | None) -> None:
    if not settings.enabled:
        log.info("  off")
        return
    cases = load_cases(run, settings, templates)
    replies = iter(answers_to(requests_of(cases), settings))
    questioner = Questioner(settings, templates)
    notes = [questioner.notes(case.questions, replies) for case in cases]
    asked = sum(len(case.questions) for case in cases)
    answered = sum(len(found.profiles) + len(found.interpretations) for found in notes)
    if settings.is_imported:
        log.info("  %d of %d interpretations and profiles were imported", answered, asked)
        if asked - answered > asked * settings.max_failure_rate:
            raise UserError(
                f"{settings.model} can only be imported, and {asked - answered} of {asked} "
                "interpretations and profiles are missing. Run `prc-emo import-knowledge` on "
                "the files of all three splits, or raise knowledge.max_failure_rate."
            )
    for split in SPLITS:
        rows = (n.model_dump() for case, n in zip(cases, notes, strict=True) if case.split == split)
        write_jsonl(out / "knowledge" / f"{split}.jsonl", rows)
    summary = {
        "model": settings.model,
        "revision": cached_revision(settings.model, settings.revision),
        "asked": asked,
        "missing": asked - answered,
    }
    write_json(out / "knowledge" / "summary.json", summary)


def dry_run(run: Path, settings: KnowledgeSettings, templates: Path | None) -> str:
    """What the stage would send. It loads no weights and contacts no LLM server."""
    requests = requests_of(load_cases(run, settings, templates))
    keyed = distinct(requests, settings)
    with closing(Cache()) as cache:
        missing = [r for r, key in keyed.items() if not cache.find(settings.cache_keys(key))]
    name = backend_name(settings)
    limit = settings.context_tokens - settings.max_tokens
    if name == "openai" or settings.is_imported:
        from .backends.server.length import estimate_tokens

        sizes, basis = [estimate_tokens(r.text) for r in missing], "estimated from their length"
    else:
        from ..model.loading import load_tokenizer
        from ..tokens import ChatEncoder

        encoder = ChatEncoder(load_tokenizer(settings.model, settings.revision))
        sizes, basis = [len(encoder.message(r.text)) for r in missing], "by the model's tokenizer"
    return (
        f"{settings.model} through {name}\n"
        f"{len(requests):,} requests, {len(keyed):,} distinct, "
        f"{len(keyed) - len(missing):,} in the cache, {len(missing):,} to send\n"
        f"{sum(min(size, limit) for size in sizes):,} prompt tokens ({basis})\n"
        f"at most {len(missing) * settings.max_tokens:,} reply tokens, retries aside"
    )
