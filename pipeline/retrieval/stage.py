"""The bank stage: build the bank, and find the demonstrations of every labelled turn."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from ..core.errors import UserError
from ..core.progress import progress_bar
from ..core.stage import StageInputs
from ..core.storage import cached_revision, write_json, write_jsonl
from ..data.dialogue import (
    SPLITS,
    Dialogue,
    LabelSet,
    gold_labels,
    labelled_passages,
    load_examples,
    load_labels,
    load_split,
)
from .entries import dialogue_key
from .search import Bank
from .settings import RetrievalSettings
from .sources import Source, label_map, read_source, resolve_sources
from .vectors import Encoder

log = logging.getLogger(__name__)


def build_bank(
    sources: Sequence[Source],
    train: Sequence[Dialogue],
    held_out: Sequence[Dialogue],
    labels: LabelSet | None,
    encoder: Encoder,
) -> Bank:
    """With `labels`, entries are mapped to them, and those with no counterpart are left out.

    Copies of `held_out` dialogues are left out too: a source may be the very file that dev and
    test were carved from, and benchmarks repeat dialogues.
    """
    barred = set(map(dialogue_key, held_out))
    entries, vectors = [], []
    for source in sources:
        found = read_source(source, train, held_out)
        mapping = label_map(source, labels) if labels else {e.label: e.label for e in found}
        kept = [
            index
            for index, entry in enumerate(found)
            if entry.label in mapping and entry.dialogue_key not in barred
        ]
        entries += [replace(found[index], label=mapping[found[index].label]) for index in kept]
        # The whole source is encoded, so that its vectors serve any label set.
        vectors.append(encoder.vectors([entry.text for entry in found])[kept])
        dropped = sorted({entry.label for entry in found} - set(mapping))
        note = f" (no counterpart for {', '.join(dropped[:8])})" if dropped else ""
        log.info("  %s: %d of %d entries%s", source.name, len(kept), len(found), note)
    if not entries:
        raise UserError("The bank is empty: no label of its sources maps to one of the recipe's.")
    return Bank(entries, np.concatenate(vectors))


def run_stage(
    run: StageInputs, out: Path, settings: RetrievalSettings, dataset: str | None
) -> None:
    if not settings.k:
        log.info("  off")
        return
    splits = {split: load_examples(run, split) for split in SPLITS}
    sources = resolve_sources(settings, dataset)
    encoder = Encoder(settings)
    labels = None if settings.as_published else load_labels(run)
    held_out = [] if settings.as_published else splits["dev"] + splits["test"]
    bank = build_bank(sources, load_split(run, "train"), held_out, labels, encoder)
    bank.save(out / "bank" / "index")
    leaking = {}
    for split, dialogues in splits.items():
        results = bank.retrieve(labelled_passages(dialogues), encoder.vectors, settings, split)
        rows, leaking[split] = [], 0
        with progress_bar(f"retrieval, {split}", len(gold_labels(dialogues)), "utterances") as bar:
            for query, found in results:
                leaking[split] += any(bank.leaks(query, entry) for entry in found)
                rows.append({"demonstrations": [asdict(entry) for entry in found]})
                bar.update()
        write_jsonl(out / "bank" / f"{split}.jsonl", rows)
    if settings.as_published:
        counts = ", ".join(f"{count} in {split}" for split, count in leaking.items())
        log.info("  prompts that the leak rules would have changed: %s", counts)
    summary = {"entries": len(bank.entries), "prompts_against_leak_rules": leaking}
    write_json(out / "bank" / "summary.json", summary)
    revision = cached_revision(settings.encoder, settings.encoder_revision)
    write_json(out / "bank" / "index" / "encoder.json", {"revision": revision})
