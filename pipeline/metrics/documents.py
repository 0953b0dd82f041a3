"""Load the Jinja template of a document that shows scores: the report or the model card."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, StrictUndefined, Template

from .scores import METRIC_NAMES


def code(text: str) -> str:
    """A user's text as inline code, which Markdown shows as it is."""
    return f"`{text.replace('`', chr(39))}`"


def document(path: Path, **options: Any) -> Template:
    environment = Environment(undefined=StrictUndefined, **options)
    environment.filters["points"] = lambda score: f"{100 * score:.1f}"
    environment.filters["code"] = code
    return environment.from_string(path.read_text(encoding="utf-8"), {"names": METRIC_NAMES})
