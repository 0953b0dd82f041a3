"""A saved model's settings, with the few changes that its user may make."""

from pathlib import Path

from ..errors import UserError
from ..model.folder import Manifest, read_manifest
from ..model.settings import ScoringSettings
from ..recipe import Recipe
from ..recipe_files import Values, merge, partial_recipe

# The rest decides how prompts read, which must stay as in training.
FREE_SECTIONS = ("knowledge", "model", "scoring")
FREE_KEYS = ("prompt.max_tokens", "retrieval.encoder")


def settings_in_use(folder: Path, changes: Values) -> tuple[Manifest, ScoringSettings]:
    manifest = read_manifest(folder)
    if manifest.classic.network:
        if changes:
            raise UserError(f"{min(changes)}.* cannot be set for {manifest.classic.name}.")
        return manifest, ScoringSettings()
    values = manifest.model_dump(include={"knowledge", "prompt", "retrieval"})
    values |= {"model": manifest.base_model.model_dump(), "scoring": {}}
    for section, new in changes.items():
        keys = [f"{section}.{key}" for key in new] if isinstance(new, dict) else [section]
        fixed = [key for key in keys if key not in FREE_KEYS]
        if not isinstance(new, dict) or (fixed and section not in FREE_SECTIONS):
            free = ", ".join([*(f"{name}.*" for name in FREE_SECTIONS), *FREE_KEYS])
            raise UserError(f"{fixed[0]} cannot be set for a trained model. These can: {free}.")
    values = merge(values, changes)
    values["prompt"]["templates"] = folder / "templates"
    recipe = partial_recipe(values, tuple(values))
    parts = {name: getattr(recipe, name) for name in ("knowledge", "prompt", "retrieval")}
    _check_effect(manifest, recipe, changes)
    return manifest.model_copy(update=parts | {"base_model": recipe.model}), recipe.scoring


def _check_effect(manifest: Manifest, recipe: Recipe, changes: Values) -> None:
    trained, wanted = manifest.knowledge, recipe.knowledge
    for key in sorted(changes.get("knowledge", ())):
        is_part = key in ("enabled", "profiles", "explicit", "implicit")
        if is_part and not getattr(wanted, key):
            continue
        if not trained.enabled or (is_part and not getattr(trained, key)):
            raise UserError(f"knowledge.{key} has no use: this model was trained without it.")
    if "retrieval" in changes and not manifest.retrieval.k:
        raise UserError("retrieval.encoder has no use: this model was trained without retrieval.")
    if manifest.merged and changes.get("model", {}).keys() & {"name", "revision"}:
        raise UserError("model.name has no use: a merged model holds its own weights.")
