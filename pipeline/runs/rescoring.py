"""`evaluate` on a run that has a model: score that model, and never train another."""

from ..core.errors import UserError
from ..core.stage import Stage
from ..core.storage import RECIPE
from ..data.dialogue import SPLITS, Dialogue, load_split, plain_rows
from ..data.settings import DataSettings
from ..data.stage import kept_dialogues, read_splits
from ..distillation.inputs import without_gold
from ..recipes.files import load_recipe
from ..recipes.recipe import Recipe
from .folder import RunFolder
from .stages import fingerprint

# Data is judged by its content, and the others do not touch the model.
FREE = ("data.", "output", "scoring.")


def refusal(folder: RunFolder, cause: str) -> UserError:
    return UserError(
        f"The model in {folder.path} is not what this recipe would train: {cause}. `evaluate` "
        "never replaces a model. To score it on another file, use `prc-emo score`. To train, "
        "use `prc-emo run`, which keeps this model."
    )


def has_this_model(recipe: Recipe, folder: RunFolder, train: Stage[Recipe]) -> bool:
    """A model of format 1 or 2 was trained before its columns were part of its fingerprint."""
    recipes = recipe, recipe.model_copy(update={"data": DataSettings()})
    return any(folder.is_fresh(train.name, fingerprint(train, one)) for one in recipes)


def stages_to_score(
    recipe: Recipe, folder: RunFolder, stages: list[Stage[Recipe]]
) -> list[Stage[Recipe]]:
    """Refuses now, before any file is touched, what can be seen to need another model."""
    if not (folder.path / RECIPE).exists():
        return stages
    saved = load_recipe(str(folder.path / RECIPE))
    changed = recipe.changed_from(saved, operational=False)
    changed += ["prompt.templates"] * (recipe.prompt.templates != saved.prompt.templates)
    if fixed := [key for key in changed if not key.startswith(FREE)]:
        raise refusal(folder, f"it has another {', '.join(fixed)}")

    def is_fresh(stage: Stage[Recipe], settings: Recipe) -> bool:
        return folder.is_fresh(stage.name, fingerprint(stage, settings))

    prepare, *_, train, evaluate = stages
    if not has_this_model(recipe, folder, train):
        return stages
    # So the files here are those that the model learnt from.
    others = [] if is_fresh(prepare, recipe) else _changed_splits(recipe, folder)
    if set(others) - {"test"}:
        raise refusal(folder, f"the data of its {others[0]} split is different")
    return stages if others or not is_fresh(evaluate, saved) else [evaluate]


def _changed_splits(recipe: Recipe, folder: RunFolder) -> list[str]:
    splits, _ = read_splits(recipe.data, mode := without_gold(recipe))

    def rows(dialogues: list[Dialogue]) -> list[object]:
        """A run of an earlier release kept no unlabelled dialogue beside labelled ones."""
        return list(plain_rows([d for d in dialogues if d.targets] or dialogues))

    return [
        split
        for split in SPLITS
        if not (folder.path / "data" / f"{split}.jsonl").exists()
        or rows(kept_dialogues(splits, split, recipe.data, mode))
        != rows(load_split(folder.path, split))
    ]
