"""`prc-emo make-bank` and its four steps."""

from pathlib import Path
from typing import Annotated

import typer

from .arguments import Output, Overrides

make_bank = typer.Typer(
    help="Make a demonstration bank: write, then sheet or judge twice, then verify.",
    no_args_is_help=True,
    rich_markup_mode=None,
)


@make_bank.command()
def write(
    folder: Path,
    overrides: Overrides = None,
    plan: Annotated[Path | None, typer.Option(help="Scenarios, labels and sizes, as YAML.")] = None,
) -> None:
    """Have an LLM write a round of labelled dialogues, aimed at the scarce labels."""
    from ..core.storage import bundled
    from ..recipes.files import llm_settings, read_yaml, validated
    from ..retrieval.synthesis.write import Plan, write_round

    values = read_yaml(bundled("retrieval_bank") / "scenarios.yaml")
    chosen = validated(Plan, values | (read_yaml(plan) if plan else {}), str(plan))
    settings = llm_settings(overrides or [])
    typer.echo(write_round(folder, chosen, settings.knowledge, settings.prompt.templates))


@make_bank.command()
def sheet(folder: Path, output: Output) -> None:
    """Export the latest round for people to label, with the writer's labels hidden."""
    from ..retrieval.synthesis.verify import export_sheet

    typer.echo(export_sheet(folder, output))


@make_bank.command()
def judge(folder: Path, output: Output, overrides: Overrides = None) -> None:
    """Have an LLM fill in a sheet. Its entries are marked model-labelled."""
    from ..recipes.files import llm_settings
    from ..retrieval.synthesis import verify

    settings = llm_settings(overrides or [])
    typer.echo(verify.judge(folder, output, settings.knowledge, settings.prompt.templates))


@make_bank.command()
def verify(folder: Path, first: Path, second: Path) -> None:
    """Import two filled-in sheets, and keep the utterances that are unanimous."""
    from ..retrieval.synthesis import verify

    typer.echo(verify.verify(folder, first, second))
