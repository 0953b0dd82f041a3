"""`experiment --dry-run`: the runs in order, and the stages that they will share."""

from collections import Counter, defaultdict

from tabulate import tabulate

from ..runs.checks import check_inputs
from ..runs.stages import fingerprint, plan
from .design import Design


def preview(design: Design) -> str:
    """No file exists yet, so each is stood for by the fingerprint of the stage that writes it."""
    first: dict[tuple[str, str], int] = {}  # the run that executes a stage with a fingerprint
    rows = []
    for number, recipe in enumerate(design.in_order, 1):
        check_inputs(recipe)
        written: dict[str, str] = {}
        by_run = defaultdict(list)
        for stage in plan(design.target, recipe):
            files = {name: written.get(name.partition("/")[0], "") for name in stage.reads}
            expected = fingerprint(stage, recipe, files)
            written |= dict.fromkeys(stage.writes, expected)
            by_run[first.setdefault((stage.name, expected), number)].append(stage.name)
        own = ", ".join(by_run.pop(number, []))
        shared = "; ".join(f"{', '.join(names)} from {run}" for run, names in by_run.items())
        rows.append([number, recipe.output.relative_to(design.output), own, shared])
    counts = Counter(stage for stage, _ in first)
    return (
        f"{tabulate(rows, ['run', 'folder', 'executes', 'takes'])}\n\n"
        f"{len(rows)} runs in {design.output}. From scratch and one at a time, they execute "
        f"each stage so often: {', '.join(f'{stage} {count}' for stage, count in counts.items())}."
    )
