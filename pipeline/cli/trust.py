"""Commands that get labels for a model, and tell how far it can be trusted."""

from pathlib import Path
from typing import Annotated

import typer

from .arguments import Model, Overrides, RecipeName, Source, checked_recipe


def suggest(
    model: Model,
    file: Source,
    output: Annotated[Path, typer.Option("--output", "-o", help="A new .xlsx or .csv file.")],
    overrides: Overrides = None,
    count: Annotated[int, typer.Option("--count", "-n", min=1, help="Turns to label.")] = 200,
    test_share: Annotated[
        float, typer.Option(min=0, max=1, help="The share that is drawn at random, for testing.")
    ] = 0.3,
    after: Annotated[
        Path | None, typer.Option(metavar="SHEET", help="A filled sheet, whose labels carry over.")
    ] = None,
) -> None:
    """Write a sheet of the turns that are most worth labelling."""
    from ..annotation.suggest import Wishes, suggest
    from ..inference.reading import Job

    job = Job.of(model, file, overrides or [])
    typer.echo(suggest(job, Wishes(count, test_share, after), output))


def score(
    model: Annotated[
        str, typer.Argument(metavar="MODEL", help="A model, or a file of another's predictions.")
    ],
    file: Source,
    overrides: Overrides = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A folder; default: scores/MODEL-FILE.")
    ] = None,
    split: Annotated[
        str | None, typer.Option(help="train, dev, test or all; default: test, if there is one.")
    ] = None,
    column: Annotated[
        str | None, typer.Option(help="The column of a file's predictions; default: label.")
    ] = None,
) -> None:
    """Score a model on any labelled file or benchmark, with the full report."""
    from ..assessment.score import score

    names = (Path(name.removesuffix("/model")).absolute().stem for name in (model, file))
    output = output or Path("scores", "-".join(filter(None, [*names, split, column])))
    typer.echo(score(model, file, overrides or [], output, split, column))


def compare(
    a: Annotated[
        Path, typer.Argument(help="A run, what `score` wrote, or a folder of seeds' runs.")
    ],
    b: Path,
    split: Annotated[str, typer.Option(help="dev or test.")] = "test",
    metric: Annotated[str | None, typer.Option(help="Default: the metric of A's recipe.")] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A file of the turns B fixes and breaks.")
    ] = None,
) -> None:
    """Paired bootstrap over dialogues: is the difference between two scores real?"""
    from ..assessment.compare import compare

    typer.echo(compare(a, b, split, metric, output))


def cross_validate(
    recipe: RecipeName,
    overrides: Overrides = None,
    folds: Annotated[int, typer.Option(min=2, help="How many models to train.")] = 5,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A folder; default: runs/NAME-folds.")
    ] = None,
) -> None:
    """Score a recipe on every dialogue of a file that is too small for a test split."""
    from ..assessment.cross_validation import cross_validate

    typer.echo(cross_validate(checked_recipe(recipe, overrides), folds, output))


def threshold(
    scores: Annotated[Path, typer.Argument(help="A run, or what score or cross-validate wrote.")],
    label: str,
    precision: Annotated[
        float, typer.Option(min=0.01, max=1, help="How often the label must be right.")
    ] = 0.8,
) -> None:
    """Find the probability above which one label has the precision that you need."""
    from ..assessment.threshold import threshold

    typer.echo(threshold(scores, label, precision))


COMMANDS = (suggest, score, compare, cross_validate, threshold)
