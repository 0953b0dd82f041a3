"""The Jinja templates of the report and the model card."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template

from .metrics import METRIC_NAMES


def document(name: str, **options: Any) -> Template:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent), undefined=StrictUndefined, **options
    )
    environment.filters["points"] = lambda score: f"{100 * score:.1f}"
    environment.filters["code"] = lambda text: f"`{text.replace('`', chr(39))}`"
    return environment.get_template(name, globals={"names": METRIC_NAMES})
