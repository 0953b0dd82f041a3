"""`prc-emo cross-validate`: score every dialogue with a model that was trained without it."""

import logging
from pathlib import Path
from statistics import geometric_mean

from ..core.errors import UserError
from ..curriculum.wheel import Wheel
from ..data.dialogue import load_split
from ..evaluation.measure import measure
from ..evaluation.report import Scored
from ..metrics.predictions import Prediction, load_predictions
from ..metrics.results import Overlap, Results
from ..models.registry import read_model
from ..recipes.recipe import Recipe
from ..runs.runner import run
from .folder import check_folder, title_of, write_scores

log = logging.getLogger(__name__)


def cross_validate(recipe: Recipe, folds: int, output: Path | None) -> str:
    """Each fold is an ordinary run, so the command resumes where it was stopped."""
    output = output or recipe.output.with_name(f"{recipe.output.name}-folds")
    check_folder(output)
    runs = [output.absolute() / f"fold-{fold}" for fold in range(1, folds + 1)]
    for fold, folder in enumerate(runs, 1):
        log.info("fold %d of %d", fold, folds)
        data = recipe.data.model_copy(update={"fold": fold, "folds": folds})
        run(recipe.model_copy(update={"data": data, "output": folder}))
        if not (folder / "metrics.json").exists():
            raise UserError(f"{recipe.data.path} has no gold label to score against.")
    parts, manifests = list(map(Results.load, runs)), [read_model(r / "model")[1] for r in runs]
    # A fold's training data may lack a rare label.
    labels = tuple(dict.fromkeys(label for manifest in manifests for label in manifest.labels))
    rows = [_over(row, labels) for folder in runs for row in load_predictions(folder, "test")]
    dialogues = [dialogue for folder in runs for dialogue in load_split(folder, "test")]
    temperature = geometric_mean(part.temperature for part in parts)
    test = measure(rows, dialogues, Wheel(labels, recipe.curriculum.wheel), (), temperature)
    overlap = {
        key: sum(getattr(p.test.overlap, key) for p in parts) for key in Overlap.model_fields
    }
    results = Results(
        metric=recipe.metric,
        temperature=temperature,
        dev=None,
        test=test.model_copy(update={"overlap": Overlap(**overlap)}),
        saw_later_turns=parts[0].saw_later_turns,
    )
    title = title_of(recipe.data)
    text = write_scores(output, Scored(title, manifests[0], results, rows, dialogues, folds=folds))
    each = ", ".join(f"{100 * part.test[recipe.metric]:.1f}" for part in parts)
    return f"{text}\nBy fold: {each}. For a model to use, train on all of it with `prc-emo run`."


def _over(row: Prediction, labels: tuple[str, ...]) -> Prediction:
    shares = {label: row.probabilities.get(label, 0.0) for label in labels}
    return row.model_copy(update={"probabilities": shares})
