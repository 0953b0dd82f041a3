"""Bring a run up to date: reuse, adopt or execute each stage, alone or with a team."""

import gc
import logging
import sys
import time
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from .data.source import source_files
from .errors import UserError
from .exhaustion import explained_failures
from .recipe import Recipe
from .recipe_files import recipe_text
from .rescoring import refusal, stages_to_score
from .run_folder import EARLIER, RECIPE, RunFolder
from .stages import STAGES, Stage, fingerprint, plan
from .storage import protect_inputs, write_text
from .team import ALONE, Team

log = logging.getLogger(__name__)


def run(
    recipe: Recipe,
    target: str = "evaluate",
    again: bool = False,
    donors: Sequence[Path] = (),
    team: Team = ALONE,
    keep_model: bool = False,
) -> None:
    """Bring `target` up to date. `again` reruns it regardless.

    A stage that one of the `donors` runs has finished with the same fingerprint is taken from it.
    With `keep_model`, a model that is there is scored as it is, or the command is refused.
    """
    stages = plan(target, recipe)
    folder = RunFolder(recipe.output)
    _check_inputs_are_safe(recipe)
    # Before any work, except that a finished run need not fit a machine that only reads it.
    checked = not folder.has_run(target)
    if checked:
        check_hardware(recipe, [stage for stage in stages if not folder.has_run(stage.name)])
    ran, text = False, recipe_text(recipe)
    with explained_failures("the run's records"), folder.locked():
        keep_model = keep_model and folder.has_model
        if keep_model:
            stages = stages_to_score(recipe, folder, stages)
        for stage in stages:
            current = fingerprint(stage, recipe, folder)
            if folder.is_fresh(stage.name, current) and not (again and stage.name == target):
                log.info("%s: up to date", stage.name)
            elif keep_model and stage.name == "train":
                raise refusal(folder, "its files or its inputs have changed since")
            elif any(folder.adopt(RunFolder(d), stage, current, text) for d in donors):
                log.info("%s: shared with another run", stage.name)
            else:
                if not checked:
                    check_hardware(recipe, stages[stages.index(stage) :])
                _execute(stage, recipe, folder, current, team)
                ran = checked = True
            # A model and its scores must not come to stand beside another recipe.
            if stage is STAGES[-1] or not folder.has_model:
                write_text(folder.path / RECIPE, text)
        if ran and folder.has_model and target not in ("train", "evaluate"):
            log.info("recipe.yaml, the model and its scores stay as they were until `prc-emo run`.")


def run_as_launched(recipe: Recipe, target: str, again: bool, keep_model: bool) -> bool:
    """The same in each process that a launcher may have started. True in the one that leads."""
    team = Team.launched()
    if team.size > 1 and recipe.classic.network:
        raise UserError(f"{recipe.classic.name} trains in one process. Run it without a launcher.")
    with team.connected():
        if team.leads:
            run(recipe, target, again, team=team, keep_model=keep_model)
            team.leaders(None)
        else:
            _assist(recipe, team)
    return team.leads


def _assist(recipe: Recipe, team: Team) -> None:
    """Join each stage that the leader announces."""
    while True:
        try:
            call: tuple[int, Path] | None = team.leaders(None)
        except RuntimeError:
            sys.exit(2)  # the leader has stopped, and said why
        if call is None:
            return
        index, workplace = call
        if not workplace.is_dir():
            raise UserError(f"Every node must see {recipe.output}. Put output on a shared disk.")
        with explained_failures(STAGES[index].name, workplace):
            _work(STAGES[index], recipe, workplace, team)


def _execute(stage: Stage, recipe: Recipe, folder: RunFolder, current: str, team: Team) -> None:
    log.info("%s: running", stage.name)
    start = time.monotonic()
    with explained_failures(stage.name, folder.path, bool(recipe.classic.network)):
        workplace = folder.workplace(stage.name, current)
        team = team if stage.joint and stage.joint(recipe) else ALONE
        team.leaders((STAGES.index(stage), workplace))
        _work(stage, recipe, workplace, team)
        folder.publish(stage, current, workplace, recipe_text(recipe))
    log.info("%s: done in %.0f s", stage.name, time.monotonic() - start)


def _work(stage: Stage, recipe: Recipe, workplace: Path, team: Team) -> None:
    module = import_module(f".{stage.module}", __package__)
    arguments = stage.arguments(recipe) | ({"team": team} if stage.joint else {})
    module.run_stage(recipe.output, workplace, **arguments)
    # Models are held in reference cycles, and the next stage needs the whole card.
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        gc.collect()
        torch.cuda.empty_cache()


def protect_run(output: Path, recipe: Recipe, file: Path) -> None:
    """Refuse an output that would replace the recipe, its data or what its stages wrote."""
    own = [RECIPE, EARLIER, *(name for stage in STAGES for name in stage.writes)]
    protect_inputs(output, [*source_files(recipe.data), *(recipe.output / name for name in own)])
    protect_inputs(output, [file] if file.is_file() else [])


def _check_inputs_are_safe(recipe: Recipe) -> None:
    """A stage replaces its own files and folders whole, so no input may lie in one."""
    sources = (s if isinstance(s, str) else s.path for s in recipe.retrieval.sources)
    inputs = [recipe.data.path, recipe.prompt.templates, recipe.model.name, *sources]
    inputs += [recipe.knowledge.model, recipe.retrieval.encoder, recipe.retrieval.path]
    inputs += [recipe.teacher.unlabelled, recipe.teacher.run and recipe.teacher.run / "model"]
    for path in map(Path, filter(None, inputs)):
        for name in (name for stage in STAGES for name in stage.writes):
            if path.resolve().is_relative_to(recipe.output.resolve() / name):
                raise UserError(f"{path} would be replaced by this run. Set another output.")


def check_hardware(recipe: Recipe, stages: list[Stage]) -> None:
    if recipe.classic.network == "dialogue-gcn" and stages:
        from .classic.model import network_class

        network_class(recipe.classic)  # now, and not after the encoder has been fine-tuned
    loading = {"train"} if recipe.scoring.uses_vllm else {"train", "evaluate"}
    if not loading & {stage.name for stage in stages}:
        return
    from .hardware import this_machine
    from .model.architecture import language_model_loader
    from .model.fit import require_fit
    from .model.folder import starting_point
    from .model.loading import load_config

    base, _ = starting_point(recipe.model)
    config = load_config(base.name, base.revision)
    if not recipe.classic.network:
        language_model_loader(config)
    if not recipe.model.check_fit:
        return
    dataset = recipe.data.dataset
    fitting = (
        "meld-cpu" if dataset == "meld" else f"cpu data.dataset={dataset}" if dataset else "cpu"
    )
    advice = f"The recipe `{fitting}` fits. To try anyway, set model.check_fit=false."
    require_fit(config, bool(recipe.model.quantization), this_machine(), advice)
