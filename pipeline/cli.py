"""The command line. Each command imports what it needs when it runs, so that help is instant."""

import io
import logging
import os
import sqlite3
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from .errors import UserError
from .team import Team

if TYPE_CHECKING:
    from .recipe import Recipe

app = typer.Typer(
    help="Emotion recognition in conversation. Start with `prc-emo run demo`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

RecipeName = Annotated[
    str,
    typer.Argument(
        metavar="RECIPE", help="A bundled recipe's name, a YAML file, or a run's folder."
    ),
]
Overrides = Annotated[
    list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Settings, such as seed=7.")
]
Source = Annotated[
    str, typer.Argument(metavar="FILE", help="A file, a dataset's folder, or hf://owner/name.")
]
Model = Annotated[Path, typer.Argument(metavar="MODEL", help="A run's model/ folder, or the run.")]
Again = Annotated[bool, typer.Option("--again", help="Rerun this stage even if it is up to date.")]
Output = Annotated[Path, typer.Option("--output", "-o", help="The file to write.")]


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"prc-emo {version('prc-emo')}")
        raise typer.Exit


@app.callback()
def _options(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
    debug: Annotated[
        bool, typer.Option("--debug", envvar="PRC_EMO_DEBUG", help="Show an error's traceback.")
    ] = False,
) -> None:
    if debug:
        logging.getLogger(__package__).setLevel(logging.DEBUG)
    command = context.invoked_subcommand
    if Team.launched().size > 1 and command not in ("run", "train", "evaluate"):
        raise UserError(
            f"`{command}` is for one process. Only run, train and evaluate take a launcher."
        )


def _recipe(name: str, overrides: list[str] | None) -> "Recipe":
    from .recipe_files import check_overrides, load_recipe

    recipe = load_recipe(name, overrides or ())
    check_overrides(recipe, overrides or ())
    return recipe


def _run(
    name: str,
    overrides: list[str] | None,
    stage: str,
    again: bool = False,
    keep_model: bool = False,
) -> "Recipe":
    from .running import run_as_launched

    recipe = _recipe(name, overrides)
    if not run_as_launched(recipe, stage, again, keep_model):
        raise typer.Exit
    return recipe


@app.command()
def run(recipe: RecipeName, overrides: Overrides = None) -> None:
    """Run every stage that is missing or stale, and print the scores."""
    from .evaluation.summary import summary

    typer.echo(summary(_run(recipe, overrides, "evaluate").output))


@app.command()
def init(
    file: Source,
    overrides: Overrides = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The recipe to write.")
    ] = None,
) -> None:
    """Write a recipe for your own conversations that suits this machine."""
    from .first_recipe import write_first_recipe

    typer.echo(write_first_recipe(file, overrides or [], output))


@app.command()
def convert(
    file: Source,
    overrides: Overrides = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A .jsonl file; default: the terminal.")
    ] = None,
) -> None:
    """Show what is read from any supported input, as plain rows."""
    from .data.convert import convert
    from .recipe_files import source_settings

    convert(source_settings(file, overrides or []), output)


@app.command()
def audit(
    recipe: RecipeName,
    overrides: Overrides = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Count labels, shifts, repeats across splits, and overlap with the bank."""
    from .evaluation.audit import audit

    settings = _recipe(recipe, overrides)
    findings = audit(settings.data, settings.retrieval, settings.curriculum)
    typer.echo(findings.model_dump_json(indent=2) if as_json else findings.text())


@app.command()
def prepare(recipe: RecipeName, overrides: Overrides = None, again: Again = False) -> None:
    """Stage 1: read the dialogues and divide them into train, dev and test."""
    _run(recipe, overrides, "prepare", again)


@app.command()
def knowledge(
    recipe: RecipeName,
    overrides: Overrides = None,
    again: Again = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only count the requests and their tokens.")
    ] = False,
) -> None:
    """Stage 2: have an LLM write interpretations and speaker profiles."""
    if dry_run:
        from .knowledge import stage

        settings = _run(recipe, overrides, "prepare")
        typer.echo(stage.dry_run(settings.output, settings.knowledge, settings.prompt.templates))
    else:
        _run(recipe, overrides, "knowledge", again)


@app.command()
def teacher(recipe: RecipeName, overrides: Overrides = None, again: Again = False) -> None:
    """For distillation: have teacher.run label the training dialogues."""
    _run(recipe, overrides, "teacher", again)


@app.command()
def bank(recipe: RecipeName, overrides: Overrides = None, again: Again = False) -> None:
    """Stage 3: build the bank and retrieve demonstrations."""
    _run(recipe, overrides, "bank", again)


@app.command()
def prompts(
    recipe: RecipeName,
    overrides: Overrides = None,
    again: Again = False,
    show: Annotated[
        int,
        typer.Option(min=0, metavar="N", help="Print N prompts, supervised tokens in brackets."),
    ] = 0,
) -> None:
    """Stage 4: assemble the five-part prompts."""
    settings = _run(recipe, overrides, "prompts", again)
    if show:
        from .prompting.stage import show_prompts

        for text in show_prompts(
            settings.output, settings.model.name, settings.model.revision, show
        ):
            typer.echo(text)


@app.command()
def encoder(recipe: RecipeName, overrides: Overrides = None, again: Again = False) -> None:
    """For a classic model: fine-tune the utterance encoder, or keep it frozen."""
    _run(recipe, overrides, "encoder", again)


@app.command()
def features(recipe: RecipeName, overrides: Overrides = None, again: Again = False) -> None:
    """For a classic model: encode every utterance."""
    _run(recipe, overrides, "features", again)


@app.command()
def curriculum(recipe: RecipeName, overrides: Overrides = None, again: Again = False) -> None:
    """Stage 5: order the training dialogues from easy to hard."""
    _run(recipe, overrides, "curriculum", again)


@app.command()
def train(recipe: RecipeName, overrides: Overrides = None, again: Again = False) -> None:
    """Stage 6: train the adapter or network. An interrupted run resumes."""
    _run(recipe, overrides, "train", again)


@app.command()
def evaluate(recipe: RecipeName, overrides: Overrides = None, again: Again = False) -> None:
    """Stage 7: predict dev and test, and print the scores. It never replaces a model."""
    from .evaluation.summary import summary

    typer.echo(summary(_run(recipe, overrides, "evaluate", again, keep_model=True).output))


@app.command()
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
    from .serving.batch import predict_file

    predict_file(model, file, output, overrides or [], explain)


@app.command()
def serve(
    model: Model,
    overrides: Overrides = None,
    host: Annotated[str, typer.Option(help="Any other needs PRC_EMO_SERVER_KEY.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
    queue: Annotated[int, typer.Option(min=1, help="How many requests may wait.")] = 128,
) -> None:
    """Label conversations over HTTP, and in a page in the browser."""
    from .serving.server import serve

    serve(model, overrides or [], host, port, queue)


@app.command()
def export(
    model: Model,
    overrides: Overrides = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="A new folder.")] = None,
    merge: Annotated[
        bool, typer.Option("--merge", help="Merge the adapter into 16-bit weights.")
    ] = False,
) -> None:
    """Write a model for vLLM and other tools, and check that it agrees."""
    from .serving.export import export

    typer.echo(export(model, output, merge, overrides or []))


@app.command()
def experiment(
    name: Annotated[str, typer.Argument(help="A bundled experiment's name, or a YAML file.")],
    overrides: Overrides = None,
    seed: Annotated[
        list[int] | None, typer.Option(min=0, help="A seed to run; repeatable.")
    ] = None,
    only: Annotated[
        list[str] | None, typer.Option(help="Run just this variant or dataset; repeatable.")
    ] = None,
    jobs: Annotated[
        int | None, typer.Option(min=1, help="Runs at a time; default: one for each GPU.")
    ] = None,
) -> None:
    """Run variants x seeds, and print the table beside the published figures."""
    from .experiments import design, runner, table

    chosen = design.load_design(name, overrides or [], seed or [], only or [])
    runner.run_design(chosen, jobs)
    typer.echo(table.write_tables(chosen))


@app.command()
def compare(
    a: Annotated[Path, typer.Argument(help="A run's folder, or a folder of runs, one a seed.")],
    b: Path,
    split: Annotated[str, typer.Option(help="dev or test.")] = "test",
    metric: Annotated[str | None, typer.Option(help="Default: the metric of A's recipe.")] = None,
) -> None:
    """Paired bootstrap over dialogues: is the difference between two runs real?"""
    from .experiments.compare import compare

    typer.echo(compare(a, b, split, metric))


@app.command()
def export_knowledge(recipe: RecipeName, output: Output, overrides: Overrides = None) -> None:
    """Write a recipe's cached knowledge as JSON Lines, for another machine."""
    from .knowledge import stage, transfer
    from .running import protect_run

    settings = _run(recipe, overrides, "prepare")
    protect_run(output, settings, Path(recipe))
    cases = stage.load_cases(settings.output, settings.knowledge, settings.prompt.templates)
    typer.echo(transfer.export_knowledge(cases, settings.knowledge, output))


@app.command()
def import_knowledge(
    recipe: RecipeName,
    arguments: Annotated[list[str], typer.Argument(metavar="FILE... [KEY=VALUE]...")],
) -> None:
    """Add exported knowledge, or the PRC-Emo authors' files, to the cache."""
    from .knowledge import stage, transfer

    overrides = [word for word in arguments if "=" in word and not Path(word).is_file()]
    files = [Path(word) for word in arguments if word not in overrides]
    settings = _run(recipe, overrides, "prepare")
    cases = stage.load_cases(settings.output, settings.knowledge, settings.prompt.templates)
    typer.echo(transfer.import_knowledge(cases, settings.knowledge, files))


@app.command()
def cache(
    clear: Annotated[
        bool, typer.Option("--clear", help="Remove all knowledge and sentence vectors.")
    ] = False,
    forget: Annotated[
        str | None, typer.Option(metavar="LLM", help="Remove only this model's replies.")
    ] = None,
) -> None:
    """Show the size of what is kept between runs, or remove it."""
    from .caches import clear_cache, describe_cache

    typer.echo(clear_cache(forget) if clear or forget else describe_cache())


make_bank = typer.Typer(
    help="Make a demonstration bank: write, then sheet or judge twice, then verify.",
    no_args_is_help=True,
    rich_markup_mode=None,
)
app.add_typer(make_bank, name="make-bank")


@make_bank.command()
def write(
    folder: Path,
    overrides: Overrides = None,
    plan: Annotated[Path | None, typer.Option(help="Scenarios, labels and sizes, as YAML.")] = None,
) -> None:
    """Have an LLM write a round of labelled dialogues, aimed at the scarce labels."""
    from .recipe_files import llm_settings, read_yaml, validated
    from .retrieval.making.write import Plan, write_round
    from .storage import bundled

    values = read_yaml(bundled("retrieval_bank") / "scenarios.yaml")
    chosen = validated(Plan, values | (read_yaml(plan) if plan else {}), str(plan))
    settings = llm_settings(overrides or [])
    typer.echo(write_round(folder, chosen, settings.knowledge, settings.prompt.templates))


@make_bank.command()
def sheet(folder: Path, output: Output) -> None:
    """Export the latest round for people to label, with the writer's labels hidden."""
    from .retrieval.making.verify import export_sheet

    typer.echo(export_sheet(folder, output))


@make_bank.command()
def judge(folder: Path, output: Output, overrides: Overrides = None) -> None:
    """Have an LLM fill in a sheet. Its entries are marked model-labelled."""
    from .recipe_files import llm_settings
    from .retrieval.making import verify

    settings = llm_settings(overrides or [])
    typer.echo(verify.judge(folder, output, settings.knowledge, settings.prompt.templates))


@make_bank.command()
def verify(folder: Path, first: Path, second: Path) -> None:
    """Import two filled-in sheets, and keep the utterances that are unanimous."""
    from .retrieval.making import verify

    typer.echo(verify.verify(folder, first, second))


def _set_up_output() -> None:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    logger = logging.getLogger(__package__)
    logger.handlers = [logging.StreamHandler()]
    logger.setLevel(logging.INFO if Team.launched().leads else logging.ERROR)
    logger.propagate = False


def main() -> None:
    _set_up_output()
    try:
        app(prog_name="prc-emo")
    except (UserError, OSError, sqlite3.DatabaseError) as error:
        logging.getLogger(__package__).debug("The error came from here:", exc_info=True)
        cache = isinstance(error, sqlite3.DatabaseError)
        typer.echo(
            f"error: {'the knowledge cache (set by PRC_EMO_CACHE): ' * cache}{error}", err=True
        )
        sys.exit(2)
