"""The arguments that several commands take, and the recipe that they name."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from ..recipes.recipe import Recipe

RecipeName = Annotated[
    str,
    typer.Argument(
        metavar="RECIPE", help="A bundled recipe's name, a YAML file, or a run's folder."
    ),
]
Overrides = Annotated[
    list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Settings, such as seed=7.")
]
Source = Annotated[
    str, typer.Argument(metavar="FILE", help="A file, a dataset's folder, or hf://owner/name.")
]
Model = Annotated[
    str,
    typer.Argument(
        metavar="MODEL", help="A run, its model/ folder, or OWNER/NAME[@REVISION] on the Hub."
    ),
]
DryRun = Annotated[
    bool, typer.Option("--dry-run", help="Only count the requests to an LLM, and their tokens.")
]
Again = Annotated[bool, typer.Option("--again", help="Rerun this stage even if it is up to date.")]
Output = Annotated[Path, typer.Option("--output", "-o", help="The file to write.")]


def checked_recipe(name: str, overrides: list[str] | None) -> "Recipe":
    from ..recipes.files import check_effect, load_recipe, parse_overrides

    recipe = load_recipe(name, overrides or ())
    check_effect(recipe, parse_overrides(overrides or ()))
    return recipe


def run_until(
    name: str,
    overrides: list[str] | None,
    stage: str,
    again: bool = False,
    keep_model: bool = False,
) -> "Recipe":
    from ..runs.runner import run_as_launched

    recipe = checked_recipe(name, overrides)
    if not run_as_launched(recipe, stage, again, keep_model):
        raise typer.Exit
    return recipe
