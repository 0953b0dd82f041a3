"""The context encoder as a model family."""

from pathlib import Path

from ...llm.settings import ScoringSettings
from ..family import CommonSettings, ExportForm, Family, train_stage
from ..predictor import Predictor
from .manifest import EncoderManifest
from .settings import ContextSettings

USE_LESS_MEMORY = "Lower train.utterances_per_step, or train with a smaller encoder in model.name."


class EncoderRecipe(CommonSettings):
    encoder: ContextSettings = ContextSettings()


class EncoderFamily(Family[EncoderRecipe, EncoderManifest]):
    settings_type, manifest_type = EncoderRecipe, EncoderManifest
    export_forms = ("onnx",)
    own_keys = ("encoder.",)
    memory_advice = USE_LESS_MEMORY
    stages = (
        train_stage(
            "models.encoder.stage",
            lambda r: {"context": r.encoder, "base": r.model},
            memory_advice=USE_LESS_MEMORY,
        ),
    )

    def is_chosen(self, recipe: EncoderRecipe) -> bool:
        return recipe.encoder.enabled

    def open_predictor(
        self, folder: Path, manifest: EncoderManifest, _: ScoringSettings
    ) -> Predictor:
        from .predictor import EncoderPredictor

        return EncoderPredictor(folder, manifest)

    def export(
        self, folder: Path, manifest: EncoderManifest, draft: Path, output: Path, form: ExportForm
    ) -> str:
        from .export import export_onnx

        return export_onnx(folder, manifest, draft, output)
