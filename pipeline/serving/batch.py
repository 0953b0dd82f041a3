"""Label a file of conversations."""

import logging
import sqlite3
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path

from ..data.dialogue import LabelSet
from ..data.settings import SourceSettings
from ..data.source import source_files
from ..errors import UserError
from ..evaluation.metrics import scores
from ..model.folder import find_model, read_manifest
from ..recipe_files import parse_overrides, source_settings
from ..retrieval.sources import synonyms
from ..spreadsheet import check_fits
from .messages import Recognition
from .output import check_name, json_lines, write_output
from .reading import as_in_training
from .spool import Spool

log = logging.getLogger(__name__)

Tally = Counter[tuple[str | None, str]]  # by gold and predicted label


def predict_file(
    model: Path, source: str, output: Path | None, overrides: Sequence[str], explain: bool
) -> None:
    of_data = [override for override in overrides if override.startswith("data.")]
    data: SourceSettings = source_settings(source, of_data)
    changes = parse_overrides([override for override in overrides if override not in of_data])
    folder = find_model(model)
    if output:
        check_name(output, [*source_files(data), folder])
    data = as_in_training(data, read_manifest(folder).reading)
    tally: Tally = Counter()
    try:
        # Before torch is imported, so that the reader's memory is free again by then.
        with closing(Spool(data)) as spool:
            if output:
                check_fits(output, spool.rows + 1, spool.longest_cell)
            from .recognizer import EmotionRecognizer

            with EmotionRecognizer(model, changes) as recognizer:
                spool.store(_counted(recognizer.in_turns(spool.dialogues, explain), tally))
            if output:
                write_output(output, spool, recognizer.labels, explain)
            else:
                sys.stdout.writelines(line.decode() + "\n" for line in json_lines(spool))
    except sqlite3.OperationalError as error:
        raise UserError(f"The temporary folder (TMPDIR) or the cache folder: {error}.") from error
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
        found = scores([g for g, _ in pairs], [p for _, p in pairs], list(pairs.values()))
        log.info(
            "Against the file's own %d labels: weighted F1 %.2f, accuracy %.2f",
            pairs.total(),
            100 * found["weighted_f1"],
            100 * found["accuracy"],
        )
