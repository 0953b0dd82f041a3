"""A saved model's settings, with the few changes that its user may make."""

import re
from pathlib import Path
from typing import Any, Self

from pydantic import Field

from ..core.errors import UserError
from ..core.settings import Section
from ..data.settings import DataSettings
from ..llm.settings import ScoringSettings
from ..models.family import Family
from ..models.manifest import Manifest
from ..models.registry import read_model
from ..recipes.files import Values, merge, partial_recipe, validated
from ..recipes.recipe import Recipe

FIXED = ("knowledge.kinds",)


class Threshold(Section):
    """A turn gets this label exactly if its probability is at least so much."""

    label: str
    probability: float = Field(gt=0, le=1)

    def choose(self, probabilities: dict[str, float]) -> str:
        others = (label for label in probabilities if label != self.label)
        reached = probabilities[self.label] >= self.probability
        return self.label if reached else max(others, key=probabilities.__getitem__)


class Use(Section):
    """What the user of any model may set, whichever its family."""

    data: DataSettings = DataSettings()
    threshold: Threshold | None = None

    @classmethod
    def of(cls, changes: Values, manifest: Manifest) -> Self:
        given = {name: changes[name] for name in cls.model_fields if name in changes}
        remembered = {"data": {"speakers": manifest.reading and manifest.reading.speakers}}
        use = validated(cls, merge(remembered, given), "settings")
        if idle := use.data.model_fields_set - {"speakers"}:
            raise UserError(f"data.{min(idle)} is for reading a file or a DataFrame.")
        if use.threshold and (label := use.threshold.label) not in manifest.labels:
            raise UserError(
                f'threshold.label: "{label}" is not one of {", ".join(manifest.labels)}.'
            )
        return use


def settings_in_use(
    folder: Path, changes: Values
) -> tuple[Family[Any, Any], Manifest, ScoringSettings]:
    family, manifest = read_model(folder)
    for section, new in changes.items():
        for key in [f"{section}.{key}" for key in new] if isinstance(new, dict) else [section]:
            if key in FIXED or not {key, f"{section}." * (key != section)} & set(family.free_keys):
                free = ", ".join(re.sub(r"\.$", ".*", name) for name in family.free_keys) or "none"
                raise UserError(f"{key} cannot be set for a trained model. These can: {free}.")
    values = manifest.model_dump(include={"knowledge", "prompt", "retrieval"})
    values["model"] = manifest.base_model.model_dump()
    values = merge(values, changes)
    values["prompt"]["templates"] = folder / "templates"
    recipe = partial_recipe(values, tuple(values))
    parts = {name: getattr(recipe, name) for name in ("knowledge", "prompt", "retrieval")}
    _check_effect(manifest, recipe, changes)
    return family, manifest.model_copy(update=parts | {"base_model": recipe.model}), recipe.scoring


def _check_effect(manifest: Manifest, recipe: Recipe, changes: Values) -> None:
    trained, wanted = manifest.knowledge, recipe.knowledge
    for key in sorted(changes.get("knowledge", ())):
        is_part = key in ("enabled", "profiles", "explicit", "implicit", "commonsense")
        if is_part and not getattr(wanted, key):
            continue
        if not (trained.enabled or manifest.asks_a_server) or (
            is_part and not getattr(trained, key)
        ):
            raise UserError(f"knowledge.{key} has no use: this model was made without it.")
    if "retrieval" in changes and not manifest.retrieval.k:
        raise UserError("retrieval.encoder has no use: this model was made without retrieval.")
    if manifest.merged and changes.get("model", {}).keys() & {"name", "revision"}:
        raise UserError("model.name has no use: a merged model holds its own weights.")
