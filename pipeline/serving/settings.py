"""A saved model's settings, with the few changes that its user may make."""

from pathlib import Path

from ..errors import UserError
from ..model.folder import Manifest, read_manifest
from ..model.settings import ScoringSettings
from ..recipe_files import Values, partial_recipe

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
        if new.keys() & {"name", "model"}:
            values[section]["revision"] = None  # it was another model's
        values[section] |= new
    values["prompt"]["templates"] = folder / "templates"
    recipe = partial_recipe(values, tuple(values))
    parts = {name: getattr(recipe, name) for name in ("knowledge", "prompt", "retrieval")}
    return manifest.model_copy(update=parts | {"base_model": recipe.model}), recipe.scoring
