"""Bring all of an experiment's runs up to date, on as many GPUs as there are."""

import logging
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue

from ..core.errors import UserError
from ..core.storage import write_text
from ..recipes.files import recipe_text
from ..recipes.recipe import Recipe
from ..runs.checks import check_inputs
from ..runs.runner import run
from ..runs.stages import inputs_stage, plan
from .design import Design

log = logging.getLogger(__name__)


def run_design(design: Design, jobs: int | None) -> None:
    recipes, target = design.in_order, design.target
    reuse_from = [recipe.output for recipe in recipes]
    for recipe in recipes:
        check_inputs(recipe)
        recipe.family.check_machine(recipe, [stage.name for stage in plan(target, recipe)])
    workers = worker_environments(_visible_gpus(), jobs, os.cpu_count() or 1)
    for number, recipe in enumerate(recipes, 1):
        log.info("== run %d of %d: %s", number, len(recipes), recipe.output)
        # With several workers, only the shared stages are done here, each once.
        run(recipe, inputs_stage(recipe) if workers[1:] else target, reuse_from=reuse_from)
    if workers[1:]:
        _run_side_by_side(recipes, target, workers)


def worker_environments(gpus: list[str], jobs: int | None, cores: int) -> list[dict[str, str]]:
    """A worker for each GPU, or `jobs` of them, with the cores shared out."""
    count = jobs or len(gpus) or 1
    return [
        {"OMP_NUM_THREADS": str(max(cores // count, 1))}
        | ({"CUDA_VISIBLE_DEVICES": gpus[index % len(gpus)]} if gpus else {})
        for index in range(count)
    ]


def _visible_gpus() -> list[str]:
    import torch

    count = torch.cuda.device_count()
    named = os.environ.get("CUDA_VISIBLE_DEVICES")
    return (named.split(",") if named else [str(index) for index in range(count)])[:count]


def _run_side_by_side(recipes: list[Recipe], target: str, workers: list[dict[str, str]]) -> None:
    free: SimpleQueue[dict[str, str]] = SimpleQueue()
    for worker in workers:
        free.put(worker)

    def work(recipe: Recipe) -> int:
        worker, file = free.get(), recipe.output / ".stages" / "next.yaml"
        try:
            write_text(file, recipe_text(recipe))
            command = [sys.executable, "-m", "prc_emo", target, str(file)]
            log.info("== running, with its log in %s", recipe.output / "log.txt")
            with (recipe.output / "log.txt").open("ab") as sink:
                return subprocess.call(command, env=os.environ | worker, stdout=sink, stderr=sink)
        finally:
            free.put(worker)

    pool = ThreadPoolExecutor(len(workers))
    try:
        codes = list(pool.map(work, recipes))
    finally:
        pool.shutdown(cancel_futures=True)
    if failed := [
        str(r.output / "log.txt") for r, code in zip(recipes, codes, strict=True) if code
    ]:
        raise UserError(
            f"{len(failed)} runs failed, and the rest are kept. See {', '.join(failed)}"
        )
