"""Move knowledge between machines, and bring in what the PRC-Emo authors' scripts wrote."""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from ..core.errors import UserError
from ..core.storage import write_jsonl
from ..data.dialogue import wording
from ..data.readers.records import json_lines, parse_json
from ..data.splits import split_named
from ..data.text import clean_text, read_text
from .ask import distinct
from .cache import Cache
from .request import Phrase, Request, says_something
from .settings import IMPORTED, KnowledgeSettings
from .stage import Case, requests_of

AUTHORS_FILE = re.compile(
    r"\w+\.(?P<split>\w+)_(?P<kind>ImplicitEmotion_V3|spdescV6)_(?P<llm>.+)\.json"
)

Stored = tuple[str, str, dict[str, Any]]


class Exported(BaseModel):
    format: Literal[1] = 1
    key: str = Field(pattern="^[0-9a-f]{64}$")
    model: str
    reply: dict[str, Phrase] = Field(min_length=1)


class _Prediction(BaseModel):
    surface_emotion: Any = None
    implicit_emotion: Any = None


class _Interpreted(BaseModel):
    utterances: list[str]
    emotion_predictions: list[_Prediction]


def export_knowledge(cases: list[Case], settings: KnowledgeSettings, output: Path) -> str:
    keys = distinct(requests_of(cases), settings).values()
    with closing(Cache()) as cache:
        found = filter(None, (cache.find(settings.cache_keys(key)) for key in keys))
        rows = [
            {"format": 1, "key": key, "model": settings.model, "reply": reply}
            for key, reply in found
        ]
    if not rows:
        raise UserError(f"The cache has nothing from {settings.model} for these dialogues.")
    write_jsonl(output, rows)
    return f"Wrote {len(rows)} of the recipe's {len(keys)} replies to {output}"


def import_knowledge(cases: list[Case], settings: KnowledgeSettings, paths: Sequence[Path]) -> str:
    """All files are checked before anything is stored, and nothing stored is replaced."""
    replies: list[Stored] = []
    authors = {path: match for path in paths if (match := AUTHORS_FILE.fullmatch(path.name))}
    for path in paths:
        if path not in authors:
            replies += _exported(path)
    known: dict[str, dict[str, Case]] = {}
    # Interpretation files come first: their texts tell which dialogue each id means.
    for path, match in sorted(authors.items(), key=lambda item: item[1]["kind"]):
        # Under a model name of their own, since other prompts than ours produced them.
        source = settings.model_copy(update={"model": IMPORTED + match["llm"]})
        members = [case for case in cases if case.split == split_named(match["split"])]
        document = parse_json(path, read_text(path))
        if match["kind"] == "spdescV6":
            ids = known.get(match["split"]) or {case.dialogue.id: case for case in members}
            found = list(_profiles(path, document, ids))
        else:
            found = list(
                _interpretations(path, document, members, known.setdefault(match["split"], {}))
            )
        if not found:
            raise UserError(f"{path} has nothing on the recipe's {match['split']} dialogues.")
        replies += [
            (request.key(source.decoding()), source.model, reply) for request, reply in found
        ]
    with closing(Cache()) as cache:
        added = cache.store(replies)
        wanted = distinct(requests_of(cases), settings).values()
        covered = sum(bool(cache.find(settings.cache_keys(key))) for key in wanted)
    message = f"Imported {added} new replies of {len(replies)}."
    if others := sorted({model for _, model, _ in replies} - {settings.model}):
        return f"{message} To use them, set knowledge.model={' or '.join(others)}"
    return (
        f"{message} The cache now answers {covered} of the recipe's {len(wanted)} requests. A run "
        "whose knowledge stage had finished takes them up with `prc-emo knowledge RECIPE --again`."
    )


def _exported(path: Path) -> Iterator[Stored]:
    for number, value in json_lines(path, read_text(path)):
        try:
            row = Exported.model_validate(value)
        except ValidationError as error:
            field = ".".join(map(str, error.errors()[0]["loc"][:1])) or "line"
            raise UserError(
                f"{path}, line {number}: the {field} is not as export-knowledge writes it."
            ) from error
        yield row.key, row.model, row.reply


def _checked(path: Path, document: Any, shape: Any) -> Any:
    try:
        return TypeAdapter(shape).validate_python(document)
    except ValidationError as error:
        first = error.errors()[0]
        raise UserError(f"{path}, {'/'.join(map(str, first['loc']))}: {first['msg']}.") from error


def _usable(value: object) -> str:
    text = value.get("Response") if isinstance(value, dict) else value
    return clean_text(text) if isinstance(text, str) and says_something(text) else ""


def _interpretations(
    path: Path, document: Any, cases: list[Case], ids: dict[str, Case]
) -> Iterator[tuple[Request, dict[str, Any]]]:
    """Dialogues are matched by their words, because ids differ between releases of a dataset."""
    by_wording: dict[str, list[Case]] = {}
    for case in cases:
        by_wording.setdefault(case.dialogue.wording, []).append(case)
    for name, entry in _checked(path, document, dict[str, _Interpreted]).items():
        if len(entry.utterances) != len(entry.emotion_predictions):
            raise UserError(f'{path}, dialogue "{name}": not one prediction for each utterance.')
        # Their lines read "Speaker: text", with other names for the speakers than ours.
        bare = [line.partition(": ")[2] for line in entry.utterances]
        for texts in (bare, entry.utterances):
            for case in by_wording.get("\n".join(wording(clean_text(t)) for t in texts), []):
                ids[name] = case
                for question in case.questions:
                    if question.kind == "interpretation":
                        found = entry.emotion_predictions[int(question.subject)]
                        explicit, implicit = map(_usable, dict(found).values())
                        if explicit and implicit:
                            yield question.request, {"explicit": explicit, "implicit": implicit}


def _profiles(
    path: Path, document: Any, ids: dict[str, Case]
) -> Iterator[tuple[Request, dict[str, Any]]]:
    for name, profiles in _checked(path, document, dict[str, list[Any]]).items():
        if name not in ids:
            continue
        turns = ids[name].dialogue.turns
        if len(profiles) != len(turns):
            raise UserError(
                f'{path}, dialogue "{name}": {len(profiles)} profiles for {len(turns)} turns. If '
                "your data has other ids, import the split's ImplicitEmotion file together with it."
            )
        texts = {
            t.speaker: text for t, p in zip(turns, profiles, strict=True) if (text := _usable(p))
        }
        for question in ids[name].questions:
            if question.kind == "profile" and question.subject in texts:
                yield question.request, {"profile": texts[str(question.subject)]}
