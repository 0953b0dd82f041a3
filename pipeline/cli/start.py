"""The four commands that most users need."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from .arguments import DryRun, Model, Overrides, RecipeName, Source, checked_recipe, run_until


def init(
    file: Source,
    overrides: Overrides = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The recipe to write.")
    ] = None,
) -> None:
    """Write a recipe for your own conversations that suits this machine."""
    from ..recipes.files import data_settings
    from ..recipes.starter import write_first_recipe

    ask = typer.prompt if sys.stdin.isatty() else None
    typer.echo(write_first_recipe(data_settings(file, overrides or []), output, ask))


def run(recipe: RecipeName, overrides: Overrides = None, dry_run: DryRun = False) -> None:
    """Run every stage that is missing or stale, and print the scores."""
    from ..evaluation.summary import summary
    from ..runs.runner import count_requests

    if dry_run:
        typer.echo(count_requests(checked_recipe(recipe, overrides)))
    else:
        typer.echo(summary(run_until(recipe, overrides, "evaluate").output))


def predict(
    model: Model,
    file: Source,
    overrides: Overrides = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            help="A .jsonl, .csv or .xlsx file, or an .html page of the worst conversations; "
            "default: the terminal.",
        ),
    ] = None,
    by_conversation: Annotated[
        Path | None, typer.Option(help="A file for a row for each conversation and speaker.")
    ] = None,
    negative: Annotated[
        str | None,
        typer.Option(metavar="LABEL,...", help="The labels that mean a conversation went badly."),
    ] = None,
    dry_run: DryRun = False,
    explain: Annotated[
        bool,
        typer.Option("--explain", help="Add the knowledge and demonstrations behind each label."),
    ] = False,
) -> None:
    """Label every turn of a file's conversations."""
    from ..inference import files
    from ..inference.reading import Job

    job = Job.of(model, file, overrides or [])
    if dry_run:
        typer.echo(files.count_requests(job))
    else:
        files.predict_file(job, files.Outputs(output, by_conversation, explain, negative))


def serve(
    model: Model,
    overrides: Overrides = None,
    host: Annotated[str, typer.Option(help="Any other needs PRC_EMO_SERVER_KEY.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
    queue: Annotated[int, typer.Option(min=1, help="How many requests may wait.")] = 128,
) -> None:
    """Label conversations over HTTP, and in a page in the browser."""
    from ..serving.server import serve

    serve(model, overrides or [], host, port, queue)


COMMANDS = (init, run, predict, serve)
