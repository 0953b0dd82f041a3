"""An experiment's YAML file, and the runs that it stands for."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, Self

from pydantic import Field, model_validator

from ..core.errors import UserError
from ..core.settings import Section
from ..core.storage import bundled
from ..recipes.files import Values, dotted, find_yaml, load_recipe, read_yaml, validated
from ..recipes.recipe import Recipe

log = logging.getLogger(__name__)


class Variant(Section):
    recipes: dict[str, str] = Field(default_factory=dict)  # in place of the columns' own
    settings: dict[str, Any] = Field(default_factory=dict)
    by_column: dict[str, dict[str, Any]] = Field(default_factory=dict)
    published: dict[str, float] = Field(default_factory=dict)
    published_only: bool = False
    baseline: bool = False  # the rows after it are compared with it, and not with the first


class Experiment(Section):
    title: str
    recipes: dict[str, str] = Field(min_length=1)  # a column's heading -> its recipe
    seeds: tuple[int, ...] = Field(default=(42, 43, 44, 45, 46), min_length=1)
    settings: dict[str, Any] = Field(default_factory=dict)
    variants: dict[str, Variant | None] = Field(default_factory=dict)
    search: dict[str, list[Any]] = Field(default_factory=dict)
    published_in: str = ""

    @model_validator(mode="after")
    def is_coherent(self) -> Self:
        if bool(self.variants) == bool(self.search):
            raise ValueError("an experiment has either variants or a search")
        if not all(self.search.values()) or len(set(self.seeds)) < len(self.seeds):
            raise ValueError("each searched key needs values, and no seed may stand twice")
        for name, variant in self.rows.items():
            named = {*variant.recipes, *variant.by_column, *variant.published}
            if unknown := named - set(self.recipes):
                raise ValueError(f'variant "{name}" names {min(unknown)}, which is not in recipes')
        return self

    @property
    def rows(self) -> dict[str, Variant]:
        """The variants, or one for each point of the search's grid."""
        if not self.search:
            return {name: variant or Variant() for name, variant in self.variants.items()}
        grid = (
            dict(zip(self.search, values, strict=True)) for values in product(*self.search.values())
        )
        return {
            ", ".join(f"{key.rpartition('.')[2]}={v}" for key, v in point.items()): Variant(
                settings=point
            )
            for point in grid
        }


@dataclass(frozen=True)
class Design:
    experiment: Experiment
    output: Path
    runs: dict[tuple[str, str], list[Recipe]]  # by row and column: a recipe for each seed
    overrides: Sequence[str]
    table: str  # the name of the table's files; a selection does not replace the whole table

    @property
    def target(self) -> str:
        """A search stops before the stage that would look at the test split."""
        return "train" if self.experiment.search else "evaluate"

    @property
    def in_order(self) -> list[Recipe]:
        """Runs go seed by seed, so that an interrupted experiment has some of every variant."""
        return [recipe for seed in zip(*self.runs.values(), strict=True) for recipe in seed]


def load_design(
    name: str, overrides: Sequence[str], seeds: Sequence[int], only: Sequence[str]
) -> Design:
    """Every run's recipe is checked before the first one starts."""
    path = find_yaml(name, Path(), bundled("configs") / "experiments", "experiment")
    experiment = validated(Experiment, read_yaml(path) | ({"seeds": seeds} if seeds else {}), name)
    given = dict(override.partition("=")[::2] for override in overrides)
    if "seed" in given:
        raise UserError("An experiment sets the seed of each run. Use --seed, once for each.")
    output = Path(given.get("output") or Path("runs", "experiments", path.stem)).resolve()
    rows, columns = _chosen(experiment, only)
    folders = dict(zip(experiment.rows, _slugs(list(experiment.rows)), strict=True))
    folders_by_column = dict(zip(experiment.recipes, _slugs(list(experiment.recipes)), strict=True))
    runs, overruled = {}, set()
    for column, row in product(columns, rows):
        variant = experiment.rows[row]
        if variant.published_only:
            continue
        changes: Values = variant.settings | variant.by_column.get(column, {})
        overruled |= changes.keys() & given.keys()
        layers = [dotted(values, path.parent) for values in (experiment.settings, changes)]
        base = (experiment.recipes | variant.recipes)[column]
        recipe = load_recipe(base, overrides, layers, path.parent)
        folder = output / folders_by_column[column] / folders[row]
        runs[row, column] = [
            recipe.model_copy(update={"seed": seed, "output": folder / f"seed-{seed}"})
            for seed in experiment.seeds
        ]
    if not runs:
        raise UserError("Nothing to run: those variants have only published figures.")
    if overruled:
        log.warning("The command sets %s for all variants alike.", ", ".join(sorted(overruled)))
    return Design(experiment, output, runs, overrides, "selection" if only else "results")


def _chosen(experiment: Experiment, only: Sequence[str]) -> tuple[list[str], list[str]]:
    """Each name picks a row or a column. Where none is picked, all are."""
    wanted = {name.casefold() for name in only}
    names = [*experiment.recipes, *experiment.rows]
    if unknown := wanted - {name.casefold() for name in names}:
        raise UserError(f'--only "{min(unknown)}" is not one of: {"; ".join(names)}.')
    rows, columns = (
        [name for name in group if name.casefold() in wanted] or list(group)
        for group in (experiment.rows, experiment.recipes)
    )
    return rows, columns


def _slugs(names: list[str]) -> list[str]:
    """Folder names, numbered where two names would give the same one."""
    slugs = [re.sub(r"[^\w.]+", "-", name.lower()).strip("-.")[:80] for name in names]
    return [s if s and slugs.count(s) == 1 else f"{s}-{n}" for n, s in enumerate(slugs, 1)]
