"""Label a file of conversations."""

import logging
import sqlite3
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path

from ..core.errors import UserError
from ..data.dialogue import LabelSet
from ..data.emotions import synonyms
from ..data.settings import SourceSettings
from ..data.source import source_files
from ..data.spreadsheet import check_fits
from ..metrics.scores import compute_metrics
from ..models.registry import find_model, read_model
from ..recipes.files import parse_overrides, source_settings
from .messages import Recognition
from .output import check_name, json_lines, write_output
from .reading import as_in_training
from .row_store import RowStore

log = logging.getLogger(__name__)

Tally = Counter[tuple[str | None, str]]  # by gold and predicted label


def predict_file(
    model: Path, source: str, output: Path | None, overrides: Sequence[str], explain: bool
) -> None:
    data_keys = [override for override in overrides if override.startswith("data.")]
    data: SourceSettings = source_settings(source, data_keys)
    if data.extra_columns:
        raise UserError("data.extra_columns is for training. A model remembers its own.")
    changes = parse_overrides([override for override in overrides if override not in data_keys])
    folder = find_model(model)
    if output:
        check_name(output, [*source_files(data), folder])
    data = as_in_training(data, read_model(folder)[1].reading)
    tally: Tally = Counter()
    try:
        # Before torch is imported, so that the reader's memory is free again by then.
        with closing(RowStore(data)) as store:
            if output:
                check_fits(output, store.rows + 1, store.longest_cell)
            from .recognizer import EmotionRecognizer

            with EmotionRecognizer(model, changes) as recognizer:
                store.add_results(_counted(recognizer.in_turns(store.dialogues, explain), tally))
            if output:
                write_output(output, store, recognizer.manifest, explain)
            else:
                sys.stdout.writelines(line.decode() + "\n" for line in json_lines(store))
    except sqlite3.OperationalError as error:
        raise UserError(f"The temporary folder (TMPDIR) or the cache folder: {error}.") from error
    if "shortened" in store.marks:
        log.info("Some utterances were too long for a prompt. Their rows are marked `shortened`.")
    _report(tally, recognizer.labels)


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
