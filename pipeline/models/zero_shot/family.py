"""The prompted LLM as a model family."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from ...core.resource_errors import USE_LESS
from ...core.stage import Stage
from ...core.templates import template_digest
from ...data.dialogue import labelled_passages, load_split
from ...data.settings import Reading
from ...llm.settings import ModelSettings, ScoringSettings
from ..family import CommonSettings, Family
from ..manifest import CARD
from ..predictor import Predictor
from .manifest import ZeroShotManifest
from .settings import SERVER_KEYS, ServerSettings, ZeroShotSettings

ALWAYS_IDLE = ("train.", "curriculum.", "knowledge.", "retrieval.", "teacher.")
ONLY_LOCAL = ("scoring.", "prompt.chat", "prompt.max_tokens", "model.quantization")
SWITCHES = ("knowledge.enabled", "retrieval.k", "curriculum.enabled", "curriculum.wheel")


class ZeroShotRecipe(CommonSettings):
    zero_shot: ZeroShotSettings = ZeroShotSettings()


def _arguments(r: ZeroShotRecipe) -> dict[str, Any]:
    return {
        "settings": r.zero_shot,
        "base": r.model,
        "prompt": r.prompt,
        "server": ServerSettings.of(r.knowledge, r.model) if r.knowledge.base_url else None,
        "seed": r.seed,
        "reading": Reading.of(r.data),
    }


class ZeroShotFamily(Family[ZeroShotRecipe, ZeroShotManifest]):
    settings_type, manifest_type = ZeroShotRecipe, ZeroShotManifest
    own_keys = (
        "zero_shot.",
        "scoring.",
        "model.tokens_per_pass",
        "model.lean_layers",
        *(f"prompt.{key}" for key in ("chat", "window", "stride", "max_tokens", "templates")),
    )
    free_keys = ("model.", "scoring.", *(f"knowledge.{key}" for key in sorted(SERVER_KEYS)))
    trains = False
    memory_advice = USE_LESS
    stages = (
        Stage[ZeroShotRecipe](
            "train",
            "models.zero_shot.stage",
            lambda r: _arguments(r) | {"scoring": r.scoring, "metric": r.metric},
            reads=("data/train.jsonl", "data/labels.json"),
            writes=("model", "training.json"),
            external_inputs=lambda r: template_digest("zero_shot", r.prompt.templates),
            editable=(f"model/{CARD}",),
        ),
    )

    def is_chosen(self, recipe: ZeroShotRecipe) -> bool:
        return recipe.zero_shot.enabled

    def check(self, recipe: ZeroShotRecipe) -> None:
        if recipe.knowledge.enabled or recipe.retrieval.k or recipe.curriculum.enabled:
            raise ValueError(
                "the zero-shot family takes no knowledge, retrieval or curriculum. Start from the "
                "recipe `zero-shot`"
            )
        served = bool(recipe.knowledge.base_url)
        used = SWITCHES + tuple(f"knowledge.{key}" for key in SERVER_KEYS if served)
        changed = recipe.changed_from(recipe.model_construct(output=recipe.output))
        unused = ALWAYS_IDLE + ONLY_LOCAL * served
        if idle := [key for key in changed if key.startswith(unused) and key not in used]:
            way = "through a server" if served else "without knowledge.base_url"
            raise ValueError(f"the zero-shot family {way} has no use for {', '.join(idle)}")

    def check_machine(self, recipe: ZeroShotRecipe, stages: Collection[str]) -> None:
        if not (recipe.knowledge.base_url or recipe.scoring.uses_vllm):
            super().check_machine(recipe, stages)

    def check_base_model(self, recipe: ZeroShotRecipe, base: ModelSettings) -> None:
        from ...llm.architecture import language_model_loader
        from ...llm.fit import require_fit_here
        from ...llm.loading import load_config

        language_model_loader(load_config(base.name, base.revision))
        require_fit_here(base, "Choose a smaller one, or name a server in knowledge.base_url.")

    def count_requests(self, recipe: ZeroShotRecipe) -> str:
        from .labellers import open_labeller
        from .stage import uncorrected

        manifest, samples = uncorrected(recipe.output, **_arguments(recipe))
        held_out = load_split(recipe.output, "dev") + load_split(recipe.output, "test")
        passages = samples.unlabelled + samples.labelled + labelled_passages(held_out)
        counted = open_labeller(manifest, recipe.scoring).count_requests(passages)
        again = sum(len(passage.turns) for passage in samples.labelled)
        if again and samples.examples and manifest.through_server:
            counted += f"\nand up to {again:,} more, to see whether the examples help"
        return counted

    def open_predictor(
        self, folder: Path, manifest: ZeroShotManifest, scoring: ScoringSettings
    ) -> Predictor:
        from .predictor import ZeroShotPredictor

        prompt = manifest.prompt.model_copy(update={"templates": folder / "templates"})
        return ZeroShotPredictor(manifest.model_copy(update={"prompt": prompt}), scoring)
