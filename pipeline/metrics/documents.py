"""Load the Jinja template of a document that shows scores: a page or the model card."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, StrictUndefined, Template
from markupsafe import Markup

from .scores import METRIC_NAMES


def code(text: str) -> str:
    """A user's text as inline code, which Markdown shows as it is."""
    return f"`{text.replace('`', chr(39))}`"


def theme() -> Markup:
    """The CSS that every page shares."""
    return Markup(Path(__file__).with_name("theme.css").read_text(encoding="utf-8"))


def document(path: Path, **options: Any) -> Template:
    environment = Environment(undefined=StrictUndefined, **options)
    environment.filters["points"] = lambda score: f"{100 * score:.1f}"
    environment.filters["code"] = code
    environment.globals["theme"] = theme
    return environment.from_string(path.read_text(encoding="utf-8"), {"names": METRIC_NAMES})
