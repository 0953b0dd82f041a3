"""Write any supported input as plain rows."""

import json
import logging
from collections import Counter
from pathlib import Path

from ..core.errors import UserError
from ..core.storage import protect_inputs, write_jsonl
from .dialogue import gold_labels, plain_rows
from .labels import SEVERAL, doubts, refuse
from .settings import SourceSettings
from .source import read_dialogues, source_files

log = logging.getLogger(__name__)


def convert(settings: SourceSettings, output: Path | None) -> None:
    """Rows also get `split` where the source has splits, and `group` where one is mapped."""
    if output and output.suffix.lower() not in (".jsonl", ".ndjson"):
        raise UserError(f"{output}: plain rows are JSON Lines, so the name should end in .jsonl.")
    if output:
        protect_inputs(output, source_files(settings))
    dialogues = read_dialogues(settings)
    refuse([doubt for doubt in doubts(dialogues) if doubt.cause == SEVERAL], settings)
    rows = (
        row | {name: value for name, value in (("split", d.split), ("group", d.group)) if value}
        for d in dialogues
        for row in plain_rows([d])
    )
    if output:
        write_jsonl(output, rows)
    else:
        for row in rows:
            print(json.dumps(row, ensure_ascii=False))
    labels = Counter(gold_labels(dialogues))
    shown = ", ".join(f"{label} {count}" for label, count in labels.most_common(20))
    log.info(
        "%d dialogues, %d utterances, %d labelled%s",
        *(len(dialogues), sum(len(d.turns) for d in dialogues), labels.total()),
        f": {shown}" if shown else "",
    )
