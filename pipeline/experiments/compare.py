"""`prc-emo compare`: whether the difference between two runs is more than chance."""

from pathlib import Path

from ..core.errors import UserError
from ..core.settings import Section
from ..core.storage import digest
from ..metrics.bootstrap import Estimate, difference, mean_over_seeds
from ..metrics.predictions import FILES, load_predictions
from ..metrics.results import Results
from ..metrics.scores import METRIC_NAMES
from ..recipes.files import load_recipe


def compare(first: Path, second: Path, split: str, metric: str | None) -> str:
    """Each side is a run's folder, or a folder that holds one run for each seed."""
    sides = [_runs_in(folder, split) for folder in (first, second)]
    metric = metric or Results.load(sides[0][0]).metric
    if metric not in METRIC_NAMES:
        raise UserError(f'"{metric}" is not one of {", ".join(METRIC_NAMES)}.')
    a, b = ([load_predictions(run, split) for run in side] for side in sides)
    gap = Estimate.of(difference(a, b, metric))
    dialogues = len({row.dialogue_id for row in a[0]})
    lines = [f"{METRIC_NAMES[metric]} on {split}, with 95% intervals over {dialogues} dialogues"]
    for name, folder, runs in (("A", first, a), ("B", second, b)):
        seeds = f" (mean of {len(runs)} runs)" if len(runs) > 1 else ""
        lines.append(
            f"{name}      {Estimate.of(mean_over_seeds(runs, metric)).text()}  {folder}{seeds}"
        )
    lines.append(f"B - A  {gap.text('+')}")
    if gap.low <= 0 <= gap.high:
        lines.append("The interval includes 0: these data do not show a difference.")
    else:
        lines.append(f"The interval excludes 0: {'B' if gap.low > 0 else 'A'} scores higher.")
    if min(len(a), len(b)) == 1:
        lines.append("With one run on a side, the interval leaves out the spread between seeds.")
    return "\n".join(lines)


def _runs_in(folder: Path, split: str) -> list[Path]:
    if split not in FILES:
        raise UserError(f'The split is dev or test, not "{split}".')
    files = sorted(folder.glob(FILES[split])) or sorted(folder.glob(f"*/{FILES[split]}"))
    if not files:
        raise UserError(f"{folder} holds no evaluated run: there is no {FILES[split]} in it.")
    runs = [file.parent for file in files]
    if runs[1:] and len(set(map(_settings, runs))) > 1:
        raise UserError(f"The runs in {folder} differ in more than their seed.")
    return runs


def _settings(run: Path) -> str:
    recipe = load_recipe(str(run / "recipe.yaml"))
    return digest([part.fingerprint_values() for _, part in recipe if isinstance(part, Section)])
