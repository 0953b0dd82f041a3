"""The classic networks as a model family."""

from pathlib import Path
from typing import Any

from ...core.stage import Stage, StageInputs
from ...core.templates import template_digest
from ...data.dialogue import TAUGHT
from ...knowledge.kinds import COMMONSENSE
from ...llm.log_probs import LogProbs
from ...llm.settings import ScoringSettings
from ...metrics.predictions import FILES
from ..family import TRAINING_DATA, CommonSettings, Family, train_stage
from ..predictor import Predictor
from .manifest import ClassicManifest
from .settings import ClassicSettings

USE_LESS_MEMORY = (
    "Lower classic.encoder.utterances_per_step or train.utterances_per_step, or train with a "
    "smaller encoder in model.name."
)


class ClassicRecipe(CommonSettings):
    classic: ClassicSettings = ClassicSettings()


class ClassicFamily(Family[ClassicRecipe, ClassicManifest]):
    settings_type, manifest_type = ClassicRecipe, ClassicManifest
    own_keys = ("classic.", "prompt.templates")
    free_keys = ("knowledge.",)
    knows_context = True
    test_inputs = "features/test.safetensors"
    memory_advice = USE_LESS_MEMORY
    stages = (
        Stage[ClassicRecipe](
            "encoder",
            "models.classic.tuning",
            lambda r: {
                "settings": r.classic.encoder,
                "base": r.model,
                "metric": r.metric if r.classic.encoder.epochs else None,
            },
            reads=(*TRAINING_DATA, *TAUGHT[:2]),
            writes=("encoder",),
            memory_advice=USE_LESS_MEMORY,
        ),
        Stage[ClassicRecipe](
            "features",
            "models.classic.features",
            lambda r: {"commonsense": r.knowledge.enabled or None, "templates": r.prompt.templates},
            reads=("data", *TAUGHT, "knowledge", "encoder"),
            writes=("features",),
            external_inputs=lambda r: (
                template_digest("knowledge", r.prompt.templates) if r.knowledge.enabled else None
            ),
            memory_advice=USE_LESS_MEMORY,
        ),
        train_stage(
            "models.classic.stage",
            lambda r: {
                "classic": r.classic,
                "knowledge": r.knowledge if r.knowledge.enabled else None,
            },
            "features/train.safetensors",
            "features/dev.safetensors",
            "features/templates",
            "encoder",
            memory_advice=USE_LESS_MEMORY,
        ),
    )

    def is_chosen(self, recipe: ClassicRecipe) -> bool:
        return bool(recipe.classic.network)

    def check(self, recipe: ClassicRecipe) -> None:
        classic, knowledge = recipe.classic, recipe.knowledge
        if classic.takes_commonsense:
            if knowledge.wanted != {"commonsense": COMMONSENSE}:
                raise ValueError(
                    f"{classic.name} takes commonsense, and no other knowledge. Start from the "
                    f"recipe `{classic.network}`"
                )
            knowledge = knowledge.model_copy(update={"enabled": False})
        elif recipe.prompt.templates:
            raise ValueError(f"{classic.name} has no use for prompt.templates")
        super().check(recipe.model_copy(update={"knowledge": knowledge}))

    def open_predictor(
        self, folder: Path, manifest: ClassicManifest, _: ScoringSettings
    ) -> Predictor:
        from .predictor import ClassicPredictor

        return ClassicPredictor(folder, manifest)

    def score_held_out(
        self, run: StageInputs, manifest: ClassicManifest, *_: Any, **__: Any
    ) -> list[LogProbs]:
        from .features import load_windows
        from .model import ClassicModel

        network = ClassicModel.load(run / "model", manifest)
        return [network.scores(load_windows(run, split)) for split in FILES]
