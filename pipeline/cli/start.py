"""The four commands that most users need."""

from pathlib import Path
from typing import Annotated

import typer

from .arguments import Model, Overrides, RecipeName, Source, run_until


def init(
    file: Source,
    overrides: Overrides = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The recipe to write.")
    ] = None,
) -> None:
    """Write a recipe for your own conversations that suits this machine."""
    from ..recipes.starter import write_first_recipe

    typer.echo(write_first_recipe(file, overrides or [], output))


def run(recipe: RecipeName, overrides: Overrides = None) -> None:
    """Run every stage that is missing or stale, and print the scores."""
    from ..evaluation.summary import summary

    typer.echo(summary(run_until(recipe, overrides, "evaluate").output))


def predict(
    model: Model,
    file: Source,
    overrides: Overrides = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="A .jsonl, .csv or .xlsx file; default: the terminal."),
    ] = None,
    explain: Annotated[
        bool,
        typer.Option("--explain", help="Add the knowledge and demonstrations behind each label."),
    ] = False,
) -> None:
    """Label every turn of a file's conversations."""
    from ..inference.files import predict_file

    predict_file(model, file, output, overrides or [], explain)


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
