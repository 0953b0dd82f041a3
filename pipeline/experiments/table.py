"""An experiment's results beside the published figures, as Markdown, CSV and LaTeX."""

import re
from dataclasses import asdict, dataclass
from statistics import fmean, stdev

from tabulate import tabulate

from ..core.errors import UserError
from ..core.storage import write_text
from ..data.spreadsheet import write_sheet
from ..metrics.bootstrap import Estimate, difference, mean_over_seeds
from ..metrics.predictions import Prediction, load_predictions
from ..metrics.results import Results
from ..metrics.scores import METRIC_NAMES
from ..recipes.recipe import Recipe
from ..training.record import TrainingRecord
from .design import Design

LATEX = {"\\": r"\textbackslash{}", "~": r"\~{}", "^": r"\^{}", "±": r"$\pm$"} | {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"${character}$" for character in "<>|"},
    **{character: f"{{{character}}}" for character in "[]"},
}


@dataclass(frozen=True)
class Result:
    """One variant on one dataset. Scores are fractions, and the published figure is as printed."""

    dataset: str
    variant: str
    published: float | None
    scores: tuple[float, ...] = ()
    mean: Estimate | None = None
    gap: Estimate | None = None  # to its baseline

    @property
    def spread(self) -> float | None:
        return stdev(self.scores) if len(self.scores) > 1 else None


def write_tables(design: Design) -> str:
    results, path = _results(design), design.output / design.table
    rows, notes = _cells(design, results), _notes(design, results)
    markdown = _markdown(design.experiment.title, rows, notes)
    write_text(path.with_suffix(".md"), markdown)
    write_text(path.with_suffix(".tex"), _latex(design.experiment.title, rows, notes))
    records = [_record(result) for result in results]
    write_sheet(path.with_suffix(".csv"), list(records[0]), (list(r.values()) for r in records))
    return f"{markdown}\nThe table is in {path}.md, .csv and .tex"


def _results(design: Design) -> list[Result]:
    results = []
    for column in dict.fromkeys(column for _, column in design.runs):
        baseline: list[list[Prediction]] = []
        for row, variant in design.experiment.rows.items():
            baseline = [] if variant.baseline else baseline
            published, recipes = variant.published.get(column), design.runs.get((row, column))
            if not recipes:
                results += [Result(column, row, published)] * variant.published_only
            elif design.experiment.search:
                results.append(Result(column, row, published, tuple(map(_dev_score, recipes))))
            else:
                metric = recipes[0].metric
                runs = [load_predictions(recipe.output, "test") for recipe in recipes]
                scores = [Results.load(r.output).test[metric] for r in recipes]
                mean, gap = Estimate.of(mean_over_seeds(runs, metric)), _gap(baseline, runs, metric)
                results.append(Result(column, row, published, tuple(scores), mean, gap))
                baseline = baseline or runs
    return results


def _gap(
    first: list[list[Prediction]], runs: list[list[Prediction]], metric: str
) -> Estimate | None:
    try:
        return Estimate.of(difference(first, runs, metric)) if first else None
    except UserError:  # the variant changes the test split itself, so nothing can be paired
        return None


def _dev_score(recipe: Recipe) -> float:
    return TrainingRecord.load(recipe.output).kept.dev_score


def _record(result: Result) -> dict[str, object]:
    def points(score: float | None) -> float | None:
        return None if score is None else round(100 * score, 4)

    record: dict[str, object] = {
        "dataset": result.dataset,
        "variant": result.variant,
        "seeds": len(result.scores),
        "measured_mean": points(fmean(result.scores) if result.scores else None),
        "measured_sd": points(result.spread),
    }
    mean, gap = (asdict(estimate) if estimate else {} for estimate in (result.mean, result.gap))
    record |= {f"measured_{end}": points(mean.get(end)) for end in ("low", "high")}
    record |= {f"difference_{part}": points(gap.get(part)) for part in ("value", "low", "high")}
    by_seed = " ".join(f"{100 * score:.2f}" for score in result.scores)
    return record | {"measured_by_seed": by_seed, "published": result.published}


def _cells(design: Design, results: list[Result]) -> list[list[str]]:
    """The header and rows, without the columns that have nothing in them."""
    split = "dev" if design.experiment.search else "test"
    header = ["Dataset", "Variant", f"Measured, {split}", "95% interval", "Difference", "Published"]
    rows = [
        [
            result.dataset,
            result.variant,
            (f"{100 * fmean(result.scores):.2f}" if result.scores else "")
            + (f" ± {100 * result.spread:.2f}" if result.spread is not None else ""),
            result.mean.text().partition(" ")[2] if result.mean else "",
            result.gap.text("+") if result.gap else "",
            f"{result.published:.2f}" if result.published is not None else "",
        ]
        for result in results
    ]
    kept = [index for index in range(len(header)) if any(row[index] for row in rows)]
    return [[row[index] for index in kept] for row in (header, *rows)]


def _notes(design: Design, results: list[Result]) -> list[str]:
    experiment = design.experiment
    recipes = [seeds[0] for seeds in design.runs.values()]
    metrics = " or ".join(dict.fromkeys(METRIC_NAMES[recipe.metric] for recipe in recipes))
    models = ", ".join(dict.fromkeys(recipe.model.name for recipe in recipes))
    seeds = ", ".join(map(str, experiment.seeds))
    spread = "mean ± standard deviation over seeds" if experiment.seeds[1:] else "seed"
    notes = [f"Measured: {metrics}, {spread} {seeds}, with {models}."]
    if experiment.search:
        for column in dict.fromkeys(result.dataset for result in results):
            best = max((r for r in results if r.dataset == column), key=lambda r: fmean(r.scores))
            notes.append(f"Best on {column} dev: {best.variant}.")
        notes.append("The test split was not scored.")
    else:
        named = ", ".join(name for name, row in experiment.rows.items() if row.baseline)
        against = f"the nearest above of {named}" if named else "the dataset's first measured row"
        notes.append(
            f"Intervals resample dialogues and seeds. A difference is to {against}, on the same "
            "resampled dialogues."
        )
    if changed := [
        o for o in design.overrides if not re.match(r"(output|\w+\.(path|base_url))=", o)
    ]:
        notes.append(f"Changed from the experiment's own settings: {' '.join(changed)}.")
    if any(result.published is not None for result in results):
        notes.append(f"Published, and not measured here: {experiment.published_in or 'as given'}.")
    return notes


def _markdown(title: str, rows: list[list[str]], notes: list[str]) -> str:
    rows = [[re.sub(r"([|<\\])", r"\\\1", cell) for cell in row] for row in rows]
    table = tabulate(rows, "firstrow", "github", disable_numparse=True)
    return "\n".join([f"## {title}", "", table, "", *notes, ""])


def _latex(title: str, rows: list[list[str]], notes: list[str]) -> str:
    escapes = str.maketrans(LATEX)
    header, *body = (" & ".join(cell.translate(escapes) for cell in row) + r" \\" for row in rows)
    return "\n".join(
        [
            r"\begin{table}[t]  % needs \usepackage{booktabs}",
            r"\centering",
            r"\begin{tabular}{ll" + "r" * (len(rows[0]) - 2) + "}",
            r"\toprule",
            header,
            r"\midrule",
            *body,
            r"\bottomrule",
            r"\end{tabular}",
            r"\caption{" + " ".join([f"{title}.", *notes]).translate(escapes) + "}",
            r"\end{table}",
            "",
        ]
    )
