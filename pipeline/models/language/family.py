"""The tuned language model as a model family."""

from contextlib import closing
from pathlib import Path

from ...core.distributed import ProcessGroup
from ...core.resource_errors import USE_LESS
from ...core.stage import Stage, StageInputs
from ...core.storage import model_identity
from ...core.templates import template_digest
from ...data.dialogue import TAUGHT
from ...llm.log_probs import LogProbs
from ...llm.settings import ModelSettings, ScoringSettings
from ...metrics.predictions import FILES
from ..family import CommonSettings, ExportForm, Family, train_stage
from ..predictor import Predictor
from .manifest import LanguageManifest, starting_point


def _other_tasks(recipe: CommonSettings) -> list[str]:
    amounts = {"speaker": recipe.train.speaker_epochs, "impact": recipe.train.impact_weight}
    return [task for task, amount in amounts.items() if amount]


class LanguageFamily(Family[CommonSettings, LanguageManifest]):
    settings_type, manifest_type = CommonSettings, LanguageManifest
    own_keys = (
        "prompt.",
        "scoring.",
        "model.tokens_per_pass",
        "model.lean_layers",
        "train.lora_",
        "train.neftune_alpha",
        "train.loss",
        "train.speaker_epochs",
        "train.impact_weight",
        "train.activation_checkpointing",
    )
    # The other keys decide how prompts read, which must stay as in training.
    free_keys = ("knowledge.", "model.", "scoring.", "prompt.max_tokens", "retrieval.encoder")
    export_forms = ("adapter", "merged")
    test_inputs = "prompts/test.safetensors"
    memory_advice = USE_LESS
    stages = (
        Stage[CommonSettings](
            "prompts",
            "prompting.stage",
            lambda r: {
                "settings": r.prompt,
                "model": r.model.name,
                "revision": r.model.revision,
                "other_tasks": _other_tasks(r) or None,
            },
            reads=("data", *TAUGHT, "knowledge", "bank"),
            writes=("prompts",),
            external_inputs=lambda r: [
                template_digest("recognition", r.prompt.templates),
                template_digest("knowledge", r.prompt.templates),
                model_identity(r.model.name),
            ],
            version=2,
        ),
        train_stage(
            "models.language.stage",
            lambda r: {
                "base": r.model,
                "prompt": r.prompt,
                "knowledge": r.knowledge,
                "retrieval": r.retrieval,
            },
            "prompts/train.safetensors",
            "prompts/dev.safetensors",
            "prompts/answers.json",
            "prompts/frame.json",
            "prompts/templates",
            "prompts/roster.json",
            "prompts/tasks",
            "bank/index",
            distributed=lambda _: True,
            memory_advice="Set model.tokens_per_pass=1024 and train.activation_checkpointing=true; "
            "training resumes from its last checkpoint. If that is not enough, lower "
            "prompt.max_tokens, set model.quantization=nf4, or choose a smaller model.",
        ),
    )

    def is_chosen(self, recipe: CommonSettings) -> bool:
        return True

    def check(self, recipe: CommonSettings) -> None:
        if recipe.prompt.numbered_speakers and recipe.knowledge.enabled:
            raise ValueError(
                "prompt.numbered_speakers hides the names by which knowledge speaks of people. "
                "Set knowledge.enabled=false"
            )

    def check_base_model(self, recipe: CommonSettings, base: ModelSettings) -> None:
        from ...llm.architecture import language_model_loader
        from ...llm.loading import load_config

        base, _ = starting_point(base)
        language_model_loader(load_config(base.name, base.revision))
        super().check_base_model(recipe, base)

    def open_predictor(
        self, folder: Path, manifest: LanguageManifest, scoring: ScoringSettings
    ) -> Predictor:
        from .predictor import LanguagePredictor

        return LanguagePredictor(folder, manifest, scoring)

    def score_held_out(
        self,
        run: StageInputs,
        manifest: LanguageManifest,
        scoring: ScoringSettings,
        process_group: ProcessGroup,
    ) -> list[LogProbs]:
        from ...prompting.stage import load_answers, load_prompts
        from .loading import open_scorer

        answers = load_answers(run).scored
        with closing(
            open_scorer(run / "model", manifest, scoring, answers, process_group)
        ) as scorer:
            return [scorer.split_scores(load_prompts(run, split), split) for split in FILES]

    def export(
        self, folder: Path, manifest: LanguageManifest, draft: Path, output: Path, form: ExportForm
    ) -> str:
        from .export import export_into

        return export_into(folder, manifest, draft, output, form == "merged")
