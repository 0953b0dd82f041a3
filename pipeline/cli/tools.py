"""Commands that look at data, run experiments, and move models and knowledge."""

from pathlib import Path
from typing import Annotated

import typer

from .arguments import Model, Output, Overrides, RecipeName, Source, checked_recipe, run_until


def convert(
    file: Source,
    overrides: Overrides = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A .jsonl file; default: the terminal.")
    ] = None,
) -> None:
    """Show what is read from any supported input, as plain rows."""
    from ..data.convert import convert
    from ..recipes.files import source_settings

    convert(source_settings(file, overrides or []), output)


def audit(
    recipe: RecipeName,
    overrides: Overrides = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Count labels, shifts, repeats across splits, and overlap with the bank."""
    from ..evaluation.audit import audit

    settings = checked_recipe(recipe, overrides)
    findings = audit(settings.data, settings.retrieval, settings.curriculum)
    typer.echo(findings.model_dump_json(indent=2) if as_json else findings.text())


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
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="List the runs and the stages that they share.")
    ] = False,
) -> None:
    """Run variants x seeds, and print the table beside the published figures."""
    from ..experiments import design, preview, runner, table

    chosen = design.load_design(name, overrides or [], seed or [], only or [])
    if dry_run:
        typer.echo(preview.preview(chosen))
        return
    runner.run_design(chosen, jobs)
    typer.echo(table.write_tables(chosen))


def export(
    model: Model,
    overrides: Overrides = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="A new folder.")] = None,
    merge: Annotated[
        bool, typer.Option("--merge", help="Merge the adapter into 16-bit weights.")
    ] = False,
    onnx: Annotated[
        bool, typer.Option("--onnx", help="Write a context encoder in int8, for ONNX Runtime.")
    ] = False,
) -> None:
    """Write a model for vLLM and other tools, and check that it agrees."""
    from ..inference.export import export
    from ..models.family import ExportForm

    if merge and onnx:
        raise typer.BadParameter("--merge and --onnx are two exports. Choose one.")
    form: ExportForm = "onnx" if onnx else "merged" if merge else "adapter"
    typer.echo(export(model, output, form, overrides or []))


def push(
    model: Model,
    name: Annotated[str, typer.Argument(metavar="OWNER/NAME", help="The repository on the Hub.")],
    public: Annotated[bool, typer.Option("--public", help="Let anyone read it.")] = False,
    with_text: Annotated[
        bool, typer.Option("--with-text", help="Send the training text that the model holds.")
    ] = False,
) -> None:
    """Put a model on the Hugging Face Hub, in private."""
    from ..inference.push import push

    typer.echo(push(model, name, public, with_text))


def export_knowledge(recipe: RecipeName, output: Output, overrides: Overrides = None) -> None:
    """Write a recipe's cached knowledge as JSON Lines, for another machine."""
    from ..knowledge import transfer
    from ..runs.checks import protect_run

    settings = run_until(recipe, overrides, "prepare")
    protect_run(output, settings, Path(recipe))
    cases = settings.family.knowledge_cases(settings)
    typer.echo(transfer.export_knowledge(cases, settings.knowledge, output))


def import_knowledge(
    recipe: RecipeName,
    arguments: Annotated[list[str], typer.Argument(metavar="FILE... [KEY=VALUE]...")],
) -> None:
    """Add exported knowledge, or the PRC-Emo authors' files, to the cache."""
    from ..knowledge import transfer

    overrides = [word for word in arguments if "=" in word and not Path(word).is_file()]
    files = [Path(word) for word in arguments if word not in overrides]
    settings = run_until(recipe, overrides, "prepare")
    cases = settings.family.knowledge_cases(settings)
    typer.echo(transfer.import_knowledge(cases, settings.knowledge, files))


def cache(
    clear: Annotated[
        bool, typer.Option("--clear", help="Remove all that came from your text.")
    ] = False,
    forget: Annotated[
        str | None, typer.Option(metavar="LLM", help="Remove only this model's replies.")
    ] = None,
) -> None:
    """Show the size of what is kept between runs, or remove it."""
    from ..runs.caches import clear_cache, describe_cache

    typer.echo(clear_cache(forget) if clear or forget else describe_cache())


COMMANDS = (convert, audit, experiment, export, push, export_knowledge, import_knowledge, cache)
