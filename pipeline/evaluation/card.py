"""The model card: what a model is, what its folder holds, and how it scored."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from ..model.folder import read_manifest
from ..storage import read_jsonl
from .metrics import METRIC_NAMES


def render_card(
    folder: Path, training: Mapping[str, Any], metrics: Mapping[str, Any] | None = None
) -> str:
    """Without `metrics`, as the train stage writes it, the card has the dev score alone."""
    manifest = read_manifest(folder)
    entries = read_jsonl(folder / "bank" / "entries.jsonl") if manifest.retrieval.k else ()
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["points"] = lambda score: f"{100 * score:.1f}"
    environment.filters["code"] = lambda text: f"`{text.replace('`', chr(39))}`"
    return environment.get_template("card.md.jinja").render(
        manifest=manifest,
        training=training,
        kept=training["epochs"][training["kept_epoch"] - 1],
        metrics=metrics,
        names=METRIC_NAMES,
        bank=Counter(entry["source"] for entry in entries),
    )
