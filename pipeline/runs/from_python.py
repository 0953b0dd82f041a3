"""`prc_emo.train`: what `init` and `run` do, from Python."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pydantic_core import to_json

from ..core.errors import UserError
from ..core.storage import cache_folder, digest, write_text
from ..data.settings import DataSettings
from ..inference.frames import NAME, frame_table, is_frame
from ..inference.recognizer import EmotionRecognizer
from ..recipes.files import Values, check_effect, dotted, load_recipe, partial_recipe
from ..recipes.recipe import Recipe
from ..recipes.starter import write_first_recipe
from .caches import FRAMES
from .runner import run


def train(
    data: Any,
    recipe: str | os.PathLike[str] | None = None,
    settings: Mapping[str, Any] | None = None,
    output: str | os.PathLike[str] | None = None,
) -> EmotionRecognizer:
    """Bring a run up to date on a DataFrame or a path, and give its model.

    Without a `recipe` it is the one that `prc-emo init` would write. `settings` are as on the
    command line, such as {"train.epochs": 2}. The scores and the report are in `output`.
    """
    if not (is_frame(data) or isinstance(data, str | os.PathLike)):
        raise UserError(f"Expected a DataFrame or a path, and found {type(data).__name__}.")
    path = str(_saved(data)) if is_frame(data) else os.fspath(data)
    flat = {**(settings or {}), **({"output": output} if output else {}), "data.path": path}
    given = dotted({k: os.fspath(v) if isinstance(v, Path) else v for k, v in flat.items()}, Path())
    try:
        name = "dataframe" if is_frame(data) else Path(path).stem
        chosen = load_recipe(os.fspath(recipe), layers=[given]) if recipe else _first(given, name)
        check_effect(chosen, given)
        run(chosen)
    except UserError as error:
        if not is_frame(data):
            raise
        # The file's lines count from 1, and a frame's rows from 0.
        words = re.sub(r"\bline (\d+)", lambda found: f"row {int(found[1]) - 1}", str(error))
        raise UserError(words.replace(path, NAME) if path in words else str(error)) from error
    return EmotionRecognizer.from_pretrained(chosen.output, _how_to_run(chosen))


def _saved(frame: Any) -> Path:
    """The stages read files. The same frame gives the same one, so its run stays up to date."""
    table = frame_table(frame)
    if len(set(table.header)) < len(table.header):
        raise UserError(f"Two columns of {NAME} have the same name. Rename one.")
    rows = (dict(zip(table.header, cells, strict=True)) for _, cells in table.rows)
    text = "".join(to_json(row, fallback=str).decode() + "\n" for row in rows)
    write_text(path := cache_folder() / FRAMES / f"{digest(text)[:16]}.jsonl", text)
    return path


def _first(given: Values, name: str) -> Recipe:
    data: DataSettings = partial_recipe({"data": given["data"]}, ("data",)).data
    with TemporaryDirectory() as folder:
        write_first_recipe(data, file := Path(folder, f"{name}.yaml"))
        return load_recipe(str(file), layers=[given])


def _how_to_run(recipe: Recipe) -> Values:
    """A model stores no server's address, so the recipe's is passed on."""
    parts = {
        "knowledge": recipe.knowledge.model_dump(
            include=recipe.knowledge.operational, exclude_defaults=True
        ),
        "scoring": recipe.scoring.model_dump(exclude_defaults=True),
    }
    if recipe.family.trains and not recipe.knowledge.enabled:
        del parts["knowledge"]
    return {name: values for name, values in parts.items() if values}
