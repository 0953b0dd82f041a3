"""What is refused before a run writes anything."""

from pathlib import Path

from ..core.errors import UserError
from ..core.storage import RECIPE, protect_inputs
from ..core.templates import NAMES, check_macros, macros
from ..data.source import source_files
from ..knowledge.questions import check_kinds
from ..recipes.recipe import Recipe
from .folder import EARLIER
from .stages import written_by_stages


def protect_run(output: Path, recipe: Recipe, file: Path) -> None:
    """Refuse an output that would replace the recipe, its data or what its stages wrote."""
    own = [RECIPE, EARLIER, *written_by_stages()]
    protect_inputs(output, [*source_files(recipe.data), *(recipe.output / name for name in own)])
    protect_inputs(output, [file] if file.is_file() else [])


def _check_places(recipe: Recipe) -> None:
    """A stage replaces its own files and folders whole, so no input may lie in one."""
    sources = (s if isinstance(s, str) else s.path for s in recipe.retrieval.sources)
    inputs = [recipe.data.path, recipe.prompt.templates, recipe.model.name, *sources]
    inputs += [recipe.knowledge.model, recipe.retrieval.encoder, recipe.retrieval.path]
    inputs += [recipe.teacher.unlabelled, recipe.teacher.run and recipe.teacher.run / "model"]
    inputs += [recipe.curriculum.difficulty_table]
    for path in map(Path, filter(None, inputs)):
        for name in written_by_stages():
            if path.resolve().is_relative_to(recipe.output.resolve() / name):
                raise UserError(f"{path} would be replaced by this run. Set another output.")


def check_inputs(recipe: Recipe) -> None:
    _check_places(recipe)
    templates = recipe.prompt.templates
    check_kinds(recipe.knowledge, templates)
    check_macros("zero_shot", templates)
    used = (names for file in NAMES for names in macros(file, templates).values())
    wanted = any("columns" in parameters for parameters in used)
    if recipe.data.extra_columns and not (wanted or recipe.teacher.run):
        raise UserError("data.extra_columns has no effect: no macro has a parameter `columns`.")
