"""The model card: what a model is, what its folder holds, and how it scored."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..model.folder import read_manifest
from ..storage import read_jsonl
from .documents import document
from .summary import overlap_lines


def render_card(
    folder: Path, training: Mapping[str, Any], metrics: Mapping[str, Any] | None = None
) -> str:
    """Without `metrics`, as the train stage writes it, the card has the dev score alone."""
    manifest = read_manifest(folder)
    entries = read_jsonl(folder / "bank" / "entries.jsonl") if manifest.retrieval.k else ()
    return document("card.md.jinja", trim_blocks=True, keep_trailing_newline=True).render(
        manifest=manifest,
        training=training,
        kept=training["epochs"][training["kept_epoch"] - 1],
        metrics=metrics,
        overlap=overlap_lines(metrics) if metrics else [],
        bank=Counter(entry["source"] for entry in entries),
    )
