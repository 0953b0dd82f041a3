"""Read recipes from YAML and the command line, and report all their faults at once."""

import os
import re
from collections.abc import Iterator, Sequence
from copy import deepcopy
from functools import reduce
from pathlib import Path
from typing import Any, get_args

import yaml
from pydantic import BaseModel, ValidationError

from ..core.errors import UserError, did_you_mean
from ..core.storage import RECIPE, bundled, is_run
from ..curriculum.settings import TABLES
from ..data.locate import HUB
from ..data.settings import DataSettings, SourceSettings
from ..data.text import read_text
from .recipe import Recipe

Values = dict[str, Any]

PATHS = (
    "output",
    "data.path",
    "retrieval.path",
    "prompt.templates",
    "teacher.run",
    "teacher.unlabelled",
)
# These name a hub model or a known source, unless there is a file or folder of that name.
PATHS_IF_PRESENT = ("model.name", "knowledge.model", "retrieval.encoder")
REVISIONS = {"name": "revision", "model": "revision", "encoder": "encoder_revision"}
NULLS = ("", "~", "null", "Null", "NULL")


class _TextLoader(yaml.BaseLoader):
    """Leaves every scalar as text for pydantic to convert, so the labels `no` and `007` survive."""

    def construct_scalar(self, node: Any) -> Any:
        return None if node.style is None and node.value in NULLS else node.value

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        keys = [str(key.value) for key, _ in node.value]
        for index, (key, _) in enumerate(node.value):
            if keys.index(str(key.value)) < index:
                raise yaml.MarkedYAMLError(None, None, f"{key.value} is set twice", key.start_mark)
        return super().construct_mapping(node, deep)


def load_recipe(
    name: str, overrides: Sequence[str] = (), layers: Sequence[Values] = (), folder: Path = Path()
) -> Recipe:
    """The recipe's file, then each of `layers`, then the command line: the later one wins."""
    path = find_yaml(name, folder, bundled("configs"), "recipe")
    values = _read(path, ())
    if path.name == RECIPE and is_run(path.parent):
        values["output"] = str(path.parent)  # where the run is now, if it was copied or moved
    values = reduce(merge, [*layers, parse_overrides(overrides)], values)
    values.setdefault("output", str(Path("runs", path.stem).resolve()))
    return validated(Recipe, values, name)


def llm_settings(overrides: Sequence[str]) -> Recipe:
    """The settings of a command that needs an LLM but no recipe."""
    return partial_recipe(parse_overrides(overrides), ("knowledge", "prompt"))


def data_settings(source: str, overrides: Sequence[str]) -> DataSettings:
    """The settings of a command that takes a file in place of a recipe."""
    return partial_recipe(
        merge(parse_overrides(overrides), {"data": {"path": source}}), ("data",)
    ).data


def source_settings(source: str, overrides: Sequence[str]) -> DataSettings:
    """The settings of a command that reads every row, and divides nothing into splits."""
    return require_reading_only(data_settings(source, overrides))


def require_reading_only(settings: DataSettings) -> DataSettings:
    if idle := settings.model_fields_set - SourceSettings.model_fields.keys():
        raise UserError(f"data.{min(idle)} is for training. This command reads every row.")
    return settings


def check_effect(recipe: Recipe, given: Values) -> None:
    """Refuse a setting for a part that the recipe leaves off, unless the command turns it off."""
    for section, switch in {
        "knowledge": "enabled",
        "curriculum": "enabled",
        "retrieval": "k",
        "teacher": "run",
    }.items():
        keys = given.get(section, {}).keys() - {"wheel"}  # the report uses the wheel too
        if section == "knowledge" and not recipe.family.trains:
            continue  # it names the model's own server, and the family has checked it
        if keys and switch not in keys and not getattr(getattr(recipe, section), switch):
            raise UserError(
                f"{section}.{min(keys)} has no effect, as this recipe has {section} off. "
                f"Set {section}.{switch} too."
            )


def partial_recipe(values: Values, sections: tuple[str, ...]) -> Recipe:
    if others := sorted(values.keys() - set(sections)):
        raise UserError(f"Only {sections[0]}.* settings apply here, not {', '.join(others)}.")
    return validated(Recipe, values | {"output": "."}, "settings")


def recipe_text(recipe: Recipe) -> str:
    return yaml.safe_dump(recipe.model_dump(mode="json"), sort_keys=False, allow_unicode=True)


def parse_overrides(overrides: Sequence[str]) -> Values:
    flat: Values = {}
    for override in overrides:
        key, equals, text = override.partition("=")
        if not equals or not re.fullmatch(r"[^.]+(\.[^.]+)*", key):
            raise UserError(f'"{override}" is not of the form key=value, such as seed=7.')
        flat[key] = (
            _parse(key, text) if text.startswith(("[", "{")) else None if text in NULLS else text
        )
    return dotted(flat, Path())


def dotted(flat: Values, folder: Path) -> Values:
    """Settings whose keys may be dotted, as nested values with paths taken from `folder`."""
    values: Values = {}
    for key, value in flat.items():
        for part in reversed(str(key).split(".")):
            value = {part: deepcopy(value)}
        values = merge(values, value)
    return _anchored(values, folder)


def validated[Settings: BaseModel](kind: type[Settings], values: Values, name: str) -> Settings:
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        # Never with the offending value, which could be a key pasted in the wrong place.
        faults = []
        for fault in error.errors():
            key = ".".join(map(str, fault["loc"]))
            if fault["type"] == "extra_forbidden":
                faults.append(f"{key} is not a setting.{_nearest(key, kind)}")
            else:
                cause = fault["msg"].removeprefix("Value error, ").rstrip(".")
                faults.append(f"{key}: {cause}." if key else f"{cause}.")
        raise UserError(
            f"{name}: " + ("\n  " if faults[1:] else "") + "\n  ".join(faults)
        ) from None


def _nearest(key: str, kind: type[BaseModel]) -> str:
    known = [*_keys(kind), *(f"retrieval.sources.{name}" for name in SourceSettings.model_fields)]
    same_name = [other for other in known if other.endswith(f".{key.rpartition('.')[2]}")]
    return did_you_mean(key, known) or (f' Did you mean "{same_name[0]}"?' if same_name else "")


def _keys(kind: type[BaseModel]) -> Iterator[str]:
    for name, field in kind.model_fields.items():
        yield name
        inner = field.annotation
        if not get_args(inner) and isinstance(inner, type) and issubclass(inner, BaseModel):
            yield from (f"{name}.{key}" for key in _keys(inner))


def find_yaml(name: str, folder: Path, bundle: Path, kind: str) -> Path:
    known = {path.stem: path for path in sorted(bundle.glob("*.yaml"))}
    if name in known:
        return known[name]
    path = folder / Path(name).expanduser()
    if kind == "recipe" and path.is_dir():
        path /= RECIPE
    if not path.is_file():
        raise UserError(
            f'"{name}" is neither a file nor a bundled {kind} ({", ".join(known)}).'
            + did_you_mean(name, known)
        )
    if path.suffix.lower() not in (".yaml", ".yml"):
        raise UserError(f"{name} is not a YAML {kind}. For a data file, run `prc-emo init {name}`.")
    return path.resolve()


def read_yaml(path: Path) -> Values:
    values = _parse(path, read_text(path))
    if not isinstance(values, dict):
        raise UserError(f"{path} should hold lines of the form `key: value`.")
    return values


def _read(path: Path, chain: tuple[Path, ...]) -> Values:
    if path in chain:
        raise UserError(f"{path} extends itself.")
    # A section whose keys are all commented out is null, and changes nothing.
    values = {k: v for k, v in read_yaml(path).items() if v is not None or k == "extends"}
    base: Values = {}
    if "extends" in values:
        parent = values.pop("extends") or ""
        base = _read(
            find_yaml(str(parent), path.parent, bundled("configs"), "recipe"), (*chain, path)
        )
        base.pop("output", None)  # or this recipe would overwrite its parent's run
    return merge(base, dotted(values, path.parent))


def _parse(name: object, text: str) -> Any:
    try:
        return yaml.load(text, _TextLoader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UserError(f"{name}{line}: not valid YAML: {error.problem}.") from None
    except (yaml.YAMLError, RecursionError) as error:
        raise UserError(f"{name}: not valid YAML: {error}") from None


def merge(base: Values, changes: Values) -> Values:
    merged = dict(base)
    for name, revision in REVISIONS.items():
        if revision in base and changes.get(name, base.get(name)) != base.get(name):
            del merged[revision]  # it was another model's
    for key, value in changes.items():
        both = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = merge(base[key], value) if both else value
    return merged


def _anchored(values: Values, folder: Path) -> Values:
    """Make paths absolute: a file's are relative to that file, a command's to where it is run."""

    def absolute(value: object, always: bool) -> object:
        if not isinstance(value, str) or value.startswith(HUB):
            return value
        # Links are not followed: a cache's target has no suffix to tell its format by.
        path = Path(os.path.abspath(folder / Path(value).expanduser()))  # noqa: PTH100
        return str(path) if always or path.exists() else value

    def bank_source(source: object) -> object:
        if isinstance(source, dict):
            return source | {"path": absolute(source.get("path"), True)}
        return absolute(source, True) if re.search(r"[./\\]", str(source)) else source

    for key in (*PATHS, *PATHS_IF_PRESENT):
        section, _, name = key.rpartition(".")
        holder = values.get(section) if section else values
        if isinstance(holder, dict) and name in holder:
            holder[name] = absolute(holder[name], key in PATHS)
    curriculum = values.get("curriculum")
    if isinstance(curriculum, dict) and str(curriculum.get("difficulty")).lower().endswith(TABLES):
        curriculum["difficulty"] = absolute(curriculum["difficulty"], True)
    retrieval = values.get("retrieval")
    if isinstance(retrieval, dict) and (sources := retrieval.get("sources")):
        listed = sources.split(",") if isinstance(sources, str) else sources
        retrieval["sources"] = list(map(bank_source, listed))
    return values
