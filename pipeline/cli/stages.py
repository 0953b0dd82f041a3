"""A command for each stage of a run."""

from collections.abc import Callable
from typing import Annotated

import typer

from .arguments import Again, DryRun, Overrides, RecipeName, run_until


def _plain(stage: str, description: str) -> Callable[..., None]:
    """The command of a stage that has no options of its own."""

    def command(recipe: RecipeName, overrides: Overrides = None, again: Again = False) -> None:
        run_until(recipe, overrides, stage, again)

    command.__name__, command.__doc__ = stage, description
    return command


def knowledge(
    recipe: RecipeName,
    overrides: Overrides = None,
    again: Again = False,
    dry_run: DryRun = False,
) -> None:
    """Stage 2: have an LLM write interpretations, speaker profiles and other knowledge."""
    if dry_run:
        settings = run_until(recipe, overrides, "prepare")
        typer.echo(settings.family.count_requests(settings))
    else:
        run_until(recipe, overrides, "knowledge", again)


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
    settings = run_until(recipe, overrides, "prompts", again)
    if show:
        from ..prompting.stage import show_prompts
        from ..runs.stages import stage_inputs

        inputs = stage_inputs(settings, ("data", "teacher", "prompts"))
        for text in show_prompts(inputs, settings.model.name, settings.model.revision, show):
            typer.echo(text)


def evaluate(recipe: RecipeName, overrides: Overrides = None, again: Again = False) -> None:
    """Stage 7: predict dev and test, and print the scores. It never replaces a model."""
    from ..evaluation.summary import summary

    typer.echo(summary(run_until(recipe, overrides, "evaluate", again, keep_model=True).output))


COMMANDS = (
    _plain("prepare", "Stage 1: read the dialogues and divide them into train, dev and test."),
    knowledge,
    _plain("teacher", "For distillation: have teacher.run label the training dialogues."),
    _plain("bank", "Stage 3: build the bank and retrieve demonstrations."),
    prompts,
    _plain("encoder", "For a classic model: fine-tune the utterance encoder, or keep it frozen."),
    _plain("features", "For a classic model: encode every utterance."),
    _plain("curriculum", "Stage 5: order the training dialogues from easy to hard."),
    _plain("train", "Stage 6: train the adapter or network. An interrupted run resumes."),
    evaluate,
)
