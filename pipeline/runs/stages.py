"""The stages of a recipe in order, and when one is stale."""

from pathlib import Path
from typing import Any

from ..core.errors import UserError
from ..core.settings import Section
from ..core.stage import Stage, StageInputs
from ..core.storage import digest, digests, file_digest
from ..core.templates import template_digest
from ..data.dialogue import TAUGHT
from ..data.source import source_identity
from ..distillation.inputs import teacher_identity, training_set, without_gold
from ..knowledge.settings import SMALLER_BATCH
from ..models.family import Family
from ..models.registry import FAMILIES
from ..recipes.recipe import Recipe
from ..retrieval.sources import sources_identity
from .folder import SCORES

PREPARE = Stage[Recipe](
    "prepare",
    "data.stage",
    lambda r: {"settings": r.data, "without_gold": without_gold(r)},
    reads=(),
    writes=("data",),
    external_inputs=lambda r: source_identity(r.data),
    version=2,
)
KNOWLEDGE = Stage[Recipe](
    "knowledge",
    "knowledge.stage",
    lambda r: {
        "settings": r.knowledge,
        "templates": r.prompt.templates,
        "context": (r.knowledge.enabled and r.family.knows_context) or None,
    },
    reads=("data",),
    writes=("knowledge",),
    external_inputs=lambda r: (
        r.knowledge.enabled
        and [template_digest("knowledge", r.prompt.templates), r.knowledge.max_failure_rate]
    ),
    memory_advice=SMALLER_BATCH,
)
TEACHER = Stage[Recipe](
    "teacher",
    "distillation.stage",
    lambda r: {"settings": r.teacher, "data": r.data, "without_gold": without_gold(r)},
    reads=("data",),
    writes=("teacher",),
    external_inputs=lambda r: teacher_identity(r.teacher, r.data),
)
BANK = Stage[Recipe](
    "bank",
    "retrieval.stage",
    lambda r: {"settings": r.retrieval, "dataset": r.data.dataset},
    reads=("data", *TAUGHT),
    writes=("bank",),
    external_inputs=lambda r: sources_identity(r.retrieval, r.data.dataset),
    version=2,
)
CURRICULUM = Stage[Recipe](
    "curriculum",
    "curriculum.stage",
    lambda r: {"settings": r.curriculum},
    reads=("data/train.jsonl", "data/labels.json", "teacher/train.jsonl"),
    writes=("curriculum.csv",),
    external_inputs=lambda r: (table := r.curriculum.difficulty_table) and file_digest(table),
)


def stages_of(family: Family[Any, Any]) -> list[Stage[Recipe]]:
    *inputs, train = family.stages
    scored = family.test_inputs.partition("/")[0]
    others = ("knowledge", "bank", "curriculum.csv", *TAUGHT[1:])
    evaluate = Stage[Recipe](
        "evaluate",
        "evaluation.stage",
        lambda r: {
            "base": r.model,
            "curriculum": r.curriculum,
            "metric": r.metric,
            "dataset": r.data.dataset,
            "scoring": r.scoring,
            "server": None if family.trains else r.knowledge,
        },
        reads=("data", scored, "model", "training.json", *others * family.trains),
        writes=(*SCORES, *train.editable),
        editable=train.editable,
        distributed=lambda r: not r.scoring.uses_vllm,
        memory_advice=family.memory_advice,
    )
    if not family.trains:
        return [PREPARE, train, evaluate]
    return [PREPARE, KNOWLEDGE, TEACHER, BANK, *inputs, CURRICULUM, train, evaluate]


def written_by_stages() -> set[str]:
    """Every name in a run's folder that a stage of any family replaces whole."""
    return {name for family in FAMILIES for stage in stages_of(family) for name in stage.writes}


def inputs_stage(recipe: Recipe) -> str:
    """The stage that makes what the model reads."""
    return str([PREPARE, *recipe.family.stages][-2].name)


def plan(target: str, recipe: Recipe) -> list[Stage[Recipe]]:
    """The target and every stage whose files it needs, in order."""
    stages = stages_of(recipe.family)
    if target not in (stage.name for stage in stages):
        raise UserError(f"This recipe has no {target} stage. Its own is {inputs_stage(recipe)}.")
    wanted: list[Stage[Recipe]] = []
    for stage in reversed(stages):
        needed = {name.partition("/")[0] for later in wanted for name in later.reads}
        if stage.name == target or needed & set(stage.writes):
            wanted.insert(0, stage)
    return wanted


def stage_inputs(recipe: Recipe, reads: tuple[str, ...]) -> StageInputs:
    return StageInputs(recipe.output, reads, training_set(bool(recipe.teacher.run)))


def fingerprint(stage: Stage[Recipe], recipe: Recipe, files: dict[str, str] | None = None) -> str:
    """`files` stands in for the digests of the files that the stage reads."""
    # A path counts through the contents of its files, which `external_inputs` covers.
    arguments = {
        name: value.fingerprint_values() if isinstance(value, Section) else value
        for name, value in stage.arguments(recipe).items()
        if value is not None and not isinstance(value, Path)
    }
    files = digests(recipe.output, stage.reads) if files is None else files
    files = {name: found for name, found in files.items() if name not in stage.writes}
    return digest([stage.version, arguments, files, stage.external_inputs(recipe)])
