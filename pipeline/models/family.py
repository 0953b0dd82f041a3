"""The seam between a family of models and everything else. docs/extending.md has an example."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from pydantic import Field, field_validator

from ..core.distributed import ProcessGroup
from ..core.settings import Section
from ..core.stage import Stage, StageInputs
from ..curriculum.settings import CurriculumSettings
from ..data.dialogue import labelled_passages, load_examples
from ..data.settings import DataSettings, Reading
from ..knowledge.settings import KnowledgeSettings
from ..llm.log_probs import LogProbs
from ..llm.settings import ModelSettings, ScoringSettings
from ..metrics.predictions import FILES
from ..metrics.scores import METRIC_NAMES
from ..prompting.settings import PromptSettings
from ..retrieval.settings import RetrievalSettings
from ..training.settings import TrainSettings
from .manifest import CARD, Manifest
from .predictor import Predictor

if TYPE_CHECKING:
    from ..knowledge.stage import Case

TRAINING_DATA = ("data/train.jsonl", "data/dev.jsonl", "data/labels.json")  # nothing of test
ExportForm = Literal["adapter", "merged", "onnx"]


class CommonSettings(Section):
    """The parts of a recipe that any family may read. A subclass can add a family's own."""

    output: Path
    seed: int = Field(default=42, ge=0, lt=2**32)
    metric: str = "weighted_f1"
    data: DataSettings = DataSettings()
    knowledge: KnowledgeSettings = KnowledgeSettings()
    retrieval: RetrievalSettings = RetrievalSettings()
    prompt: PromptSettings = PromptSettings()
    curriculum: CurriculumSettings = CurriculumSettings()
    model: ModelSettings = ModelSettings()
    train: TrainSettings = TrainSettings()
    scoring: ScoringSettings = ScoringSettings()

    @field_validator("metric")
    @classmethod
    def known_metric(cls, name: str) -> str:
        if name not in METRIC_NAMES:
            raise ValueError(f"expected one of {', '.join(METRIC_NAMES)}")
        return name


def train_stage[Settings: CommonSettings](
    module: str, arguments: Callable[[Settings], dict[str, Any]], *reads: str, **more: Any
) -> Stage[Settings]:
    """A family's `arguments` and `reads` are added to those that all training has."""

    def all_arguments(r: Settings) -> dict[str, Any]:
        common = {"settings": r.train, "curriculum": r.curriculum, "reading": Reading.of(r.data)}
        return common | {"metric": r.metric, "seed": r.seed} | arguments(r)

    reads = (*TRAINING_DATA, "curriculum.csv", "teacher", *reads)
    writes = ("model", "training.json")
    return Stage("train", module, all_arguments, reads, writes, editable=(f"model/{CARD}",), **more)


class Family[Settings: CommonSettings, Saved: Manifest](ABC):
    """Every command loads each family, so its methods import torch only when they are called."""

    settings_type: type[Settings]
    manifest_type: type[Saved]
    stages: Sequence[Stage[Settings]]  # any that make its inputs, and then its train stage
    test_inputs = "data/test.jsonl"  # the file from which the test split is scored
    own_keys: tuple[str, ...] = ()  # recipe keys, or their beginnings, that not all families use
    free_keys: tuple[str, ...] = ()  # the same for those that a trained model's user may set
    export_forms: tuple[ExportForm, ...] = ()
    trains = True  # False for a prompted LLM, which needs no gold label and takes knowledge.*
    knows_context = False  # True if it reads the knowledge of unlabelled turns too
    memory_advice = "Choose a smaller model in model.name."

    @property
    def name(self) -> str:
        return str(self.manifest_type.model_fields["family"].default)

    @abstractmethod
    def is_chosen(self, recipe: Settings) -> bool: ...

    @abstractmethod
    def open_predictor(
        self, folder: Path, manifest: Saved, scoring: ScoringSettings
    ) -> Predictor: ...

    def check(self, recipe: Settings) -> None:
        """Raise ValueError for settings that this family cannot follow."""
        if recipe.knowledge.enabled or recipe.retrieval.k or recipe.model.quantization:
            raise ValueError(
                f"the {self.name} family takes no knowledge, retrieval or quantization. Start "
                f"from the recipe `{self.name}`"
            )

    def check_machine(self, recipe: Settings, stages: Collection[str]) -> None:
        """Before these stages run, refuse what this machine cannot do."""
        if "train" in stages or ("evaluate" in stages and not recipe.scoring.uses_vllm):
            self.check_base_model(recipe, recipe.model)

    def check_base_model(self, recipe: Settings, base: ModelSettings) -> None:
        from ..llm.fit import require_fit_here

        dataset = recipe.data.dataset
        small = {"meld": "meld-cpu", None: "cpu"}.get(dataset, f"cpu data.dataset={dataset}")
        require_fit_here(base, f"The recipe `{small}` fits.")

    def knowledge_cases(self, recipe: Settings) -> list["Case"]:
        """Each dialogue with all that is asked about it, once the run's data is prepared."""
        from ..knowledge.stage import load_cases

        templates = recipe.prompt.templates
        return load_cases(recipe.output, recipe.knowledge, templates, self.knows_context)

    def count_requests(self, recipe: Settings) -> str:
        """What a run would send to an LLM, once its data is prepared."""
        from ..knowledge.counting import count_requests
        from ..knowledge.stage import requests_of

        return count_requests(requests_of(self.knowledge_cases(recipe)), recipe.knowledge)

    def score_held_out(
        self,
        run: StageInputs,
        manifest: Saved,
        scoring: ScoringSettings,
        process_group: ProcessGroup,
    ) -> list[LogProbs]:
        """Scores for dev and for test. A family may have a faster way, from its stored inputs."""
        with closing(self.open_predictor(run / "model", manifest, scoring)) as predictor:
            score = predictor.batch(lambda _: None)
            splits = (labelled_passages(load_examples(run, split)) for split in FILES)
            return [score(passages)[0] if passages else np.empty((0, 0)) for passages in splits]

    def export(
        self, folder: Path, manifest: Saved, draft: Path, output: Path, form: ExportForm
    ) -> str:
        """Fill `draft`, which will become `output`, and tell the user how to run it."""
        raise NotImplementedError("a family with export_forms writes them")
