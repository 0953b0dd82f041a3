"""The stages in order: what each is given, what it reads and writes, and when it is stale."""

import gc
import logging
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from .data.source import source_identity
from .errors import UserError
from .recipe import Recipe
from .recipe_files import recipe_text
from .retrieval.sources import sources_identity
from .run_folder import RunFolder
from .section import Section
from .storage import digest, file_digest, model_identity, write_text
from .templates import template_path

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Stage:
    """`package.stage.run_stage` gets `arguments`, and they with its files are its fingerprint."""

    name: str
    package: str
    arguments: Callable[[Recipe], dict[str, Any]]
    reads: tuple[str, ...]
    writes: tuple[str, ...]
    outside: Callable[[Recipe], object] = lambda _: None  # what it reads beyond the run's folder
    version: int = 1  # raised when the same inputs should give other files


def _template(recipe: Recipe, name: str) -> str:
    return file_digest(template_path(name, recipe.prompt.templates))


STAGES = (
    Stage(
        "prepare",
        "data",
        lambda r: {"settings": r.data},
        reads=(),
        writes=("data",),
        outside=lambda r: source_identity(r.data),
    ),
    Stage(
        "knowledge",
        "knowledge",
        lambda r: {"settings": r.knowledge, "templates": r.prompt.templates},
        reads=("data",),
        writes=("knowledge",),
        outside=lambda r: (
            r.knowledge.enabled and [_template(r, "knowledge"), r.knowledge.max_failure_rate]
        ),
    ),
    Stage(
        "bank",
        "retrieval",
        lambda r: {"settings": r.retrieval, "dataset": r.data.dataset},
        reads=("data",),
        writes=("bank",),
        outside=lambda r: sources_identity(r.retrieval, r.data.dataset),
    ),
    Stage(
        "prompts",
        "prompting",
        lambda r: {"settings": r.prompt, "model": r.model.name, "revision": r.model.revision},
        reads=("data", "knowledge", "bank"),
        writes=("prompts",),
        outside=lambda r: [
            _template(r, "recognition"),
            _template(r, "knowledge"),
            model_identity(r.model.name),
        ],
    ),
    Stage(
        "curriculum",
        "curriculum",
        lambda r: {"settings": r.curriculum},
        reads=("data/train.jsonl", "data/labels.json"),
        writes=("curriculum.csv",),
    ),
    Stage(
        "train",
        "training",
        lambda r: {
            "settings": r.train,
            "curriculum": r.curriculum,
            "base": r.model,
            "prompt": r.prompt,
            "knowledge": r.knowledge,
            "retrieval": r.retrieval,
            "metric": r.metric,
            "seed": r.seed,
        },
        # Nothing of the test split.
        reads=(
            *("data/train.jsonl", "data/dev.jsonl", "data/labels.json", "curriculum.csv"),
            *("prompts/train.safetensors", "prompts/dev.safetensors", "prompts/answers.json"),
            *("prompts/templates", "bank/index"),
        ),
        writes=("model", "training.json"),
    ),
    Stage(
        "evaluate",
        "evaluation",
        lambda r: {
            "base": r.model,
            "curriculum": r.curriculum,
            "metric": r.metric,
            "dataset": r.data.dataset,
        },
        reads=("data", "knowledge", "bank", "prompts", "curriculum.csv", "model", "training.json"),
        writes=("predictions.jsonl", "predictions.dev.jsonl", "metrics.json", "report.html"),
    ),
)


def plan(target: str) -> list[Stage]:
    """The target and every stage whose files it needs, in order."""
    wanted: list[Stage] = []
    for stage in reversed(STAGES):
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
    return digest([stage.version, arguments, folder.digests(stage.reads), stage.outside(recipe)])


def run(
    recipe: Recipe, target: str = "evaluate", again: bool = False, donors: Sequence[Path] = ()
) -> None:
    """Bring `target` up to date. `again` reruns it regardless.

    A stage that one of the `donors` runs has finished with the same fingerprint is taken from it.
    """
    stages = plan(target)
    folder = RunFolder(recipe.output)
    _check_inputs_are_safe(recipe)
    # Before any download, except that a finished run need not fit a machine that only reads it.
    if not folder.has_run(target):
        check_hardware(recipe, stages)
    ran = False
    with folder.locked():
        for stage in stages:
            current = fingerprint(stage, recipe, folder)
            if folder.is_fresh(stage.name, current) and not (again and stage.name == target):
                log.info("%s: up to date", stage.name)
            elif any(folder.adopt(RunFolder(d), stage.name, current, stage.writes) for d in donors):
                log.info("%s: shared with another run", stage.name)
            else:
                check_hardware(recipe, stages[stages.index(stage) :])
                _execute(stage, recipe, folder, current)
                ran = True
            # Scores from other settings must not come to stand beside this recipe.
            if stage is STAGES[-1] or not folder.has_run(STAGES[-1].name):
                write_text(folder.path / "recipe.yaml", recipe_text(recipe))
        if ran and target != STAGES[-1].name and folder.has_run(STAGES[-1].name):
            log.info("recipe.yaml and the scores stay as they were until `prc-emo run`.")


def _execute(stage: Stage, recipe: Recipe, folder: RunFolder, current: str) -> None:
    log.info("%s: running", stage.name)
    start = time.monotonic()
    workplace = folder.workplace(stage.name, current)
    module = import_module(f".{stage.package}.stage", __package__)
    try:
        module.run_stage(folder.path, workplace, **stage.arguments(recipe))
    except RuntimeError as error:
        if "out of memory" not in str(error):
            raise
        smaller = (
            "knowledge.batch_size"
            if stage.name == "knowledge"
            else "model.tokens_per_pass and prompt.max_tokens"
        )
        raise UserError(
            f"The GPU ran out of memory in the {stage.name} stage. Lower {smaller}, or choose a "
            "smaller model."
        ) from error
    folder.publish(stage.name, current, workplace, stage.writes)
    # Models are held in reference cycles, and the next stage needs the whole card.
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        gc.collect()
        torch.cuda.empty_cache()
    log.info("%s: done in %.0f s", stage.name, time.monotonic() - start)


def _check_inputs_are_safe(recipe: Recipe) -> None:
    """A stage replaces its own files and folders whole, so no input may lie in one."""
    sources = (s if isinstance(s, str) else s.path for s in recipe.retrieval.sources)
    inputs = [recipe.data.path, recipe.prompt.templates, recipe.model.name, *sources]
    for path in map(Path, filter(None, inputs)):
        for name in (name for stage in STAGES for name in stage.writes):
            if path.resolve().is_relative_to(recipe.output.resolve() / name):
                raise UserError(f"{path} would be replaced by this run. Set another output.")


def check_hardware(recipe: Recipe, stages: list[Stage]) -> None:
    if not recipe.model.check_fit or not {"train", "evaluate"} & {stage.name for stage in stages}:
        return
    from .hardware import require_fit, this_machine

    dataset = recipe.data.dataset
    fitting = (
        "meld-cpu" if dataset == "meld" else f"cpu data.dataset={dataset}" if dataset else "cpu"
    )
    advice = f"The recipe `{fitting}` fits. To try anyway, set model.check_fit=false."
    require_fit(recipe.model.name, bool(recipe.model.quantization), this_machine(), advice)
