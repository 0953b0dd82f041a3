"""The stages in order: what each is given, what it reads and writes, and when it is stale."""

from collections.abc import Callable
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any

from .data.settings import Reading
from .data.source import source_identity
from .distillation.inputs import teacher_identity
from .errors import UserError
from .recipe import Recipe
from .retrieval.sources import sources_identity
from .run_folder import SCORES, RunFolder
from .section import Section
from .storage import digest, model_identity
from .templates import template_source

CARD = "model/README.md"
TRAINING_DATA = ("data/train.jsonl", "data/dev.jsonl", "data/labels.json")  # nothing of test


@dataclass(frozen=True)
class Stage:
    """`module.run_stage` gets `arguments`, and they with its files are its fingerprint."""

    name: str
    module: str
    arguments: Callable[[Recipe], dict[str, Any]]
    reads: tuple[str, ...]
    writes: tuple[str, ...]
    outside: Callable[[Recipe], object] = lambda _: None  # what it reads beyond the run's folder
    drafts: tuple[str, ...] = ()  # its files that a later stage or the user may change
    joint: Callable[[Recipe], bool] | None = None  # if it takes a team: whether all of it works
    classic: bool | None = None  # whether it is for classic models or for language models; or both
    version: int = 1  # raised when the same inputs should give other files


def _template(recipe: Recipe, name: str) -> str:
    return sha256(template_source(name, recipe.prompt.templates).encode()).hexdigest()


STAGES = (
    Stage(
        "prepare",
        "data.stage",
        lambda r: {"settings": r.data},
        reads=(),
        writes=("data",),
        outside=lambda r: source_identity(r.data),
        version=2,
    ),
    Stage(
        "knowledge",
        "knowledge.stage",
        lambda r: {"settings": r.knowledge, "templates": r.prompt.templates},
        reads=("data",),
        writes=("knowledge",),
        outside=lambda r: (
            r.knowledge.enabled and [_template(r, "knowledge"), r.knowledge.max_failure_rate]
        ),
    ),
    Stage(
        "teacher",
        "distillation.stage",
        lambda r: {"settings": r.teacher, "data": r.data},
        reads=("data",),
        writes=("teacher",),
        outside=lambda r: teacher_identity(r.teacher, r.data),
    ),
    Stage(
        "bank",
        "retrieval.stage",
        lambda r: {"settings": r.retrieval, "dataset": r.data.dataset},
        reads=("data", "teacher/train.jsonl"),
        writes=("bank",),
        outside=lambda r: sources_identity(r.retrieval, r.data.dataset),
        version=2,
    ),
    Stage(
        "prompts",
        "prompting.stage",
        lambda r: {"settings": r.prompt, "model": r.model.name, "revision": r.model.revision},
        reads=("data", "teacher/train.jsonl", "knowledge", "bank"),
        writes=("prompts",),
        outside=lambda r: [
            _template(r, "recognition"),
            _template(r, "knowledge"),
            model_identity(r.model.name),
        ],
        classic=False,
        version=2,
    ),
    Stage(
        "encoder",
        "classic.tuning",
        lambda r: {
            "settings": r.classic.encoder,
            "base": r.model,
            "metric": r.metric if r.classic.encoder.epochs else None,
        },
        reads=(*TRAINING_DATA, "teacher/train.jsonl"),
        writes=("encoder",),
        classic=True,
    ),
    Stage(
        "features",
        "classic.features",
        lambda _: {},
        reads=("data", "teacher/train.jsonl", "encoder"),
        writes=("features",),
        classic=True,
    ),
    Stage(
        "curriculum",
        "curriculum.stage",
        lambda r: {"settings": r.curriculum},
        reads=("data/train.jsonl", "data/labels.json", "teacher/train.jsonl"),
        writes=("curriculum.csv",),
    ),
    Stage(
        "train",
        "training.stage",
        lambda r: {
            "settings": r.train,
            "curriculum": r.curriculum,
            "base": r.model,
            "prompt": r.prompt,
            "knowledge": r.knowledge,
            "retrieval": r.retrieval,
            "metric": r.metric,
            "seed": r.seed,
            "reading": Reading.of(r.data),
        },
        reads=(
            *(*TRAINING_DATA, "curriculum.csv"),
            *("prompts/train.safetensors", "prompts/dev.safetensors", "prompts/answers.json"),
            *("prompts/templates", "bank/index", "teacher"),
        ),
        writes=("model", "training.json"),
        drafts=(CARD,),
        joint=lambda _: True,
        classic=False,
    ),
    Stage(
        "train",
        "classic.stage",
        lambda r: {
            "settings": r.train,
            "curriculum": r.curriculum,
            "classic": r.classic,
            "metric": r.metric,
            "seed": r.seed,
            "reading": Reading.of(r.data),
        },
        reads=(
            *(*TRAINING_DATA, "curriculum.csv"),
            *("features/train.safetensors", "features/dev.safetensors", "encoder", "teacher"),
        ),
        writes=("model", "training.json"),
        drafts=(CARD,),
        classic=True,
    ),
    Stage(
        "evaluate",
        "evaluation.stage",
        lambda r: {
            "base": r.model,
            "curriculum": r.curriculum,
            "metric": r.metric,
            "dataset": r.data.dataset,
            "scoring": r.scoring,
        },
        reads=(
            *("data", "knowledge", "bank", "prompts", "features/test.safetensors"),
            *("curriculum.csv", "model", "training.json"),
        ),
        writes=(*SCORES, CARD),
        drafts=(CARD,),
        joint=lambda r: not r.scoring.uses_vllm,
    ),
)


def inputs_stage(recipe: Recipe) -> str:
    """The stage that makes what the model reads."""
    return "features" if recipe.classic.network else "prompts"


def plan(target: str, recipe: Recipe) -> list[Stage]:
    """The target and every stage whose files it needs, in order."""
    stages = [stage for stage in STAGES if stage.classic in (None, bool(recipe.classic.network))]
    if target not in (stage.name for stage in stages):
        raise UserError(f"This recipe has no {target} stage. Its own is {inputs_stage(recipe)}.")
    wanted: list[Stage] = []
    for stage in reversed(stages):
        needed = {name.partition("/")[0] for later in wanted for name in later.reads}
        if stage.name == target or needed & set(stage.writes):
            wanted.insert(0, stage)
    return wanted


def fingerprint(stage: Stage, recipe: Recipe, folder: RunFolder) -> str:
    # A path counts through the contents of its files, which `outside` covers.
    arguments = {
        name: value.essentials() if isinstance(value, Section) else value
        for name, value in stage.arguments(recipe).items()
        if value is not None and not isinstance(value, Path)
    }
    files = {name: d for name, d in folder.digests(stage.reads).items() if name not in stage.writes}
    return digest([stage.version, arguments, files, stage.outside(recipe)])
