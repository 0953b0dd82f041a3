"""Bring a run up to date: reuse, adopt or execute each stage, in one process or in several."""

import gc
import logging
import sys
import time
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from ..core.distributed import SINGLE_PROCESS, ProcessGroup
from ..core.errors import UserError
from ..core.resource_errors import explain_resource_errors
from ..core.stage import Stage
from ..core.storage import RECIPE, write_text
from ..distillation.inputs import without_gold
from ..distillation.leaks import check_continued
from ..models.predictor import NO_REQUESTS
from ..recipes.files import recipe_text
from ..recipes.recipe import Recipe
from .checks import check_inputs
from .folder import RunFolder
from .rescoring import has_this_model, refusal, stages_to_score
from .stages import fingerprint, plan, stage_inputs

log = logging.getLogger(__name__)


def run(
    recipe: Recipe,
    target: str = "evaluate",
    again: bool = False,
    reuse_from: Sequence[Path] = (),
    process_group: ProcessGroup = SINGLE_PROCESS,
    keep_model: bool = False,
) -> None:
    """Bring `target` up to date. `again` reruns it regardless.

    A stage is taken from any run in `reuse_from` that has it with the same fingerprint.
    With `keep_model`, a model that is there is scored as it is, or the command is refused.
    """
    stages = plan(target, recipe)
    folder = RunFolder(recipe.output)
    check_inputs(recipe)
    # Before any work, except that a finished run need not fit a machine that only reads it.
    checked = not folder.has_run(target)
    if checked:
        recipe.family.check_machine(recipe, [s.name for s in stages if not folder.has_run(s.name)])
    ran, text = False, recipe_text(recipe)
    with explain_resource_errors("the run's records"), folder.locked():
        keep_model = keep_model and folder.has_model
        if keep_model:
            stages = stages_to_score(recipe, folder, stages)
        for stage in stages:
            current = fingerprint(stage, recipe)
            if folder.is_fresh(stage.name, current) and not (again and stage.name == target):
                log.info("%s: up to date", stage.name)
            elif keep_model and stage.name == "train":
                if not has_this_model(recipe, folder, stage):
                    raise refusal(folder, "its files or its inputs have changed since")
            elif any(folder.adopt(RunFolder(d), stage, current, text) for d in reuse_from):
                log.info("%s: shared with another run", stage.name)
            else:
                if not checked:
                    recipe.family.check_machine(
                        recipe, [s.name for s in stages[stages.index(stage) :]]
                    )
                _execute(stage, recipe, folder, current, process_group)
                ran = checked = True
            # A model and its scores must not come to stand beside another recipe.
            if stage.name == "evaluate" or not folder.has_model:
                write_text(folder.path / RECIPE, text)
        if ran and folder.has_model and target not in ("train", "evaluate"):
            log.info("recipe.yaml, the model and its scores stay as they were until `prc-emo run`.")


def run_as_launched(recipe: Recipe, target: str, again: bool, keep_model: bool) -> bool:
    """Call `run` on each rank that a launcher may have started. True in the main process."""
    process_group = ProcessGroup.launched()
    if process_group.world_size > 1 and not recipe.family.stages[-1].distributed:
        raise UserError(f"The {recipe.family.name} family trains in one process. Use no launcher.")
    with process_group.connected():
        if process_group.is_main:
            run(recipe, target, again, process_group=process_group, keep_model=keep_model)
            process_group.broadcast(None)
        else:
            _assist(recipe, process_group)
    return process_group.is_main


def _assist(recipe: Recipe, process_group: ProcessGroup) -> None:
    """Join each stage that the main process announces."""
    while True:
        try:
            call: tuple[str, Path] | None = process_group.broadcast(None)
        except RuntimeError:
            sys.exit(2)  # the main process has stopped, and said why
        if call is None:
            return
        name, workplace = call
        if not workplace.is_dir():
            raise UserError(f"Every node must see {recipe.output}. Put output on a shared disk.")
        stage = plan(name, recipe)[-1]
        with explain_resource_errors(name, stage.memory_advice, workplace):
            _work(stage, recipe, workplace, process_group)


def _execute(
    stage: Stage[Recipe],
    recipe: Recipe,
    folder: RunFolder,
    current: str,
    process_group: ProcessGroup,
) -> None:
    log.info("%s: running", stage.name)
    start = time.monotonic()
    if stage.name == "train":
        check_continued(recipe.output, Path(recipe.model.name))
    with explain_resource_errors(stage.name, stage.memory_advice, folder.path):
        workplace = folder.workplace(stage.name, current)
        process_group = (
            process_group if stage.distributed and stage.distributed(recipe) else SINGLE_PROCESS
        )
        process_group.broadcast((stage.name, workplace))
        _work(stage, recipe, workplace, process_group)
        folder.publish(stage, current, workplace, recipe_text(recipe))
    log.info("%s: done in %.0f s", stage.name, time.monotonic() - start)


def _work(
    stage: Stage[Recipe], recipe: Recipe, workplace: Path, process_group: ProcessGroup
) -> None:
    module = import_module(f"prc_emo.{stage.module}")
    arguments = stage.arguments(recipe) | (
        {"process_group": process_group} if stage.distributed else {}
    )
    module.run_stage(stage_inputs(recipe, stage.reads), workplace, **arguments)
    # Models are held in reference cycles, and the next stage needs the whole GPU.
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        gc.collect()
        torch.cuda.empty_cache()


def count_requests(recipe: Recipe) -> str:
    """What the run would send to an LLM: for its knowledge, its teacher, or its own labels."""
    run(recipe, "prepare")
    if recipe.teacher.run:
        from ..distillation import stage

        return stage.count_requests(
            recipe.output, recipe.teacher, recipe.data, without_gold(recipe)
        )
    if recipe.family.trains and not recipe.knowledge.enabled:
        return NO_REQUESTS
    return recipe.family.count_requests(recipe)
