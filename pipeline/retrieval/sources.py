"""Gather the bank's entries from its sources."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

import yaml

from ..core.errors import UserError
from ..core.storage import bundled
from ..data.dialogue import Dialogue, LabelSet
from ..data.emotions import SYNONYMS, synonyms
from ..data.locate import files_below
from ..data.settings import Benchmark, SourceSettings
from ..data.source import read_dialogues, source_identity
from ..data.versions import are_versions
from .entries import Entry, dialogue_key
from .settings import RetrievalSettings

OWN = "train"
SETTING = "retrieval.path"


@dataclass(frozen=True)
class Source:
    name: str
    settings: SourceSettings | None  # None for the recipe's own training split


def resolve_sources(settings: RetrievalSettings, own_dataset: str | None) -> list[Source]:
    groups = yaml.safe_load((bundled("retrieval_bank") / "sources.yaml").read_bytes())
    sources: dict[str, Source] = {}
    for listed in settings.sources:
        for item in groups.get(listed, [listed]) if isinstance(listed, str) else [listed]:
            source = _source(item, settings.path, own_dataset)
            sources.setdefault(repr(source), source)
    return list(sources.values())


def _source(
    item: str | dict[str, str] | SourceSettings, folder: Path | None, own: str | None
) -> Source:
    if isinstance(item, SourceSettings):
        return Source(Path(item.path).name if item.path else str(item.dataset), item)
    if item == "starter":
        return Source(
            "starter", SourceSettings(path=str(bundled("retrieval_bank") / "starter.csv"))
        )
    if item in get_args(Benchmark):
        item = {"dataset": str(item)}
    if item == OWN or (isinstance(item, dict) and own and item.get("dataset") == own):
        return Source(OWN, None)
    if isinstance(item, str):
        return Source(Path(item).name, SourceSettings(path=item))
    name, path = item.get("dataset") or item["file"], folder
    if file := item.get("file"):
        path = next((p for p in files_below(folder) if p.name == file), None) if folder else None
        if not path:
            raise UserError(f"The bank needs {file}. Set {SETTING} to a folder that holds it.")
    dataset: Any = item.get("dataset")
    return Source(name, SourceSettings(path=str(path) if path else None, dataset=dataset))


def sources_identity(settings: RetrievalSettings, own_dataset: str | None) -> object:
    if not settings.k:
        return None
    sources = resolve_sources(settings, own_dataset)
    contents = [source.settings and source_identity(source.settings, SETTING) for source in sources]
    return [contents, SYNONYMS]


def read_source(
    source: Source, train: Sequence[Dialogue], held_out: Sequence[Dialogue] = ()
) -> list[Entry]:
    """A source's labelled training turns, apart from another source's versions of `held_out`."""
    dialogues = train
    if source.settings:
        found = [d for d in read_dialogues(source.settings, SETTING) if d.split in (None, "train")]
        barred = are_versions(found, held_out) if held_out else [False] * len(found)
        dialogues = [d for d, bar in zip(found, barred, strict=True) if not bar]
    entries = list(_entries(source.name, dialogues))
    if not entries:
        raise UserError(f"The bank source {source.name} has no labelled training utterance.")
    return entries


def _entries(source: str, dialogues: Sequence[Dialogue]) -> Iterator[Entry]:
    for dialogue in dialogues:
        key = dialogue_key(dialogue)
        for index, turn in enumerate(dialogue.turns):
            if turn.label is not None:
                yield Entry(turn.text, turn.label, source, dialogue.id, index, key)


def label_map(source: Source, labels: LabelSet) -> dict[str, str]:
    """From a source's labels, once its own map has been applied, to the target's."""
    mapping = synonyms(labels)
    for label in filter(None, source.settings.label_map.values() if source.settings else ()):
        if label not in mapping:
            raise UserError(
                f'The label_map of {source.name} gives "{label}", which is not one of '
                f"{', '.join(labels)}."
            )
    return mapping
