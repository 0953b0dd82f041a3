"""Label a file of conversations."""

import logging
import sqlite3
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from ..core.errors import UserError
from ..data.dialogue import LabelSet
from ..data.emotions import synonyms
from ..data.source import read_tables, source_files
from ..data.spreadsheet import check_fits, write_table
from ..metrics.scores import compute_metrics
from ..models.manifest import Manifest
from .conversations import negative_labels, speaker_rows, write_page
from .messages import Recognition
from .output import TABLE_SUFFIXES, check_name, json_lines, write_output
from .reading import Job
from .row_store import RowStore

log = logging.getLogger(__name__)

Tally = Counter[tuple[str | None, str]]  # by gold and predicted label


@dataclass(frozen=True)
class Outputs:
    turns: Path | None = None  # None: the terminal, unless `conversations` is wanted instead
    conversations: Path | None = None
    explain: bool = False
    negative: str | None = None  # labels, with commas between them

    @property
    def is_page(self) -> bool:
        return bool(self.turns and self.turns.suffix.lower() == ".html")

    def check(self, job: Job) -> None:
        inputs = [*source_files(job.data), job.folder]
        if self.turns:
            check_name(self.turns, inputs, (*TABLE_SUFFIXES, ".html"))
        if self.conversations:
            check_name(self.conversations, inputs, TABLE_SUFFIXES)
            if self.turns and self.turns.resolve() == self.conversations.resolve():
                raise UserError(f"{self.turns} is named for both outputs. Give each its own file.")
        if self.negative is not None and not (self.is_page or self.conversations):
            raise UserError("--negative is for --by-conversation, or an output that ends in .html.")
        if self.explain and (self.is_page or (self.conversations and not self.turns)):
            raise UserError("--explain needs a .jsonl, .csv or .xlsx output in -o.")
        if not negative_labels(job.manifest.labels, self.negative) and self.is_page:
            raise UserError(
                f"Which of {', '.join(job.manifest.labels)} mean that a conversation went badly? "
                "Name them with --negative."
            )


def predict_file(job: Job, outputs: Outputs) -> None:
    outputs.check(job)
    tally: Tally = Counter()
    try:
        # Before torch is imported, so that the reader's memory is free again by then.
        with closing(RowStore(job.data, read_tables(job.data))) as store:
            if outputs.turns:
                check_fits(outputs.turns, store.rows + 1, store.longest_cell)
            from .recognizer import EmotionRecognizer

            with EmotionRecognizer(job.folder, job.changes) as recognizer:
                results = recognizer.in_turns(store.passages, outputs.explain)
                store.add_results(_counted(results, tally))
            _write(store, job, recognizer.manifest, outputs)
    except sqlite3.OperationalError as error:
        raise UserError(f"The temporary folder (TMPDIR) or the cache folder: {error}.") from error
    if "shortened" in store.marks:
        log.info("Some utterances were too long for a prompt. Their rows are marked `shortened`.")
    _report(tally, recognizer.labels)


def count_requests(job: Job) -> str:
    from .recognizer import EmotionRecognizer

    with (
        closing(RowStore(job.data, read_tables(job.data))) as store,
        EmotionRecognizer(job.folder, job.changes) as recognizer,
    ):
        return recognizer.predictor.count_requests(store.passages())


def _write(store: RowStore, job: Job, manifest: Manifest, outputs: Outputs) -> None:
    negative = negative_labels(manifest.labels, outputs.negative)
    if outputs.turns and outputs.is_page:
        source = str(job.data.path)
        write_page(outputs.turns, source, store.conversations(), manifest.labels, negative)
    elif outputs.turns:
        write_output(outputs.turns, store, manifest, outputs.explain)
    elif not outputs.conversations:
        sys.stdout.writelines(line.decode() + "\n" for line in json_lines(store))
    if outputs.conversations:
        rows = [row for found in store.conversations() for row in speaker_rows(*found, negative)]
        write_table(outputs.conversations, rows)


def _counted(results: Iterable[Recognition], tally: Tally) -> Iterator[Recognition]:
    for result in results:
        tally[result.gold, result.label] += 1
        yield result


def _report(tally: Tally, labels: LabelSet) -> None:
    predicted = Counter(label for _, label in tally.elements())
    shown = ", ".join(f"{label} {count}" for label, count in predicted.most_common(20))
    log.info("%d utterances: %s", tally.total(), shown)
    names = synonyms(labels)
    pairs: Counter[tuple[str, str]] = Counter()
    unknown: Counter[str] = Counter()
    for (gold, label), count in tally.items():
        if gold in names:
            pairs[names[gold], label] += count
        elif gold is not None:
            unknown[gold] += count
    if unknown:
        shown = ", ".join(f"{label} {count}" for label, count in unknown.most_common(20))
        log.info(
            "No score: the file has labels that the model cannot say (%s). Its own are %s. Map "
            "each to one of them, or to null to leave it out: 'data.label_map={%s: null}'",
            shown,
            ", ".join(labels),
            next(iter(unknown)),
        )
    elif pairs:
        found = compute_metrics([g for g, _ in pairs], [p for _, p in pairs], list(pairs.values()))
        log.info(
            "Against the file's own %d labels: weighted F1 %.2f, accuracy %.2f",
            pairs.total(),
            100 * found["weighted_f1"],
            100 * found["accuracy"],
        )
