"""The application: its options, its commands by section, and how an error ends it."""

import io
import logging
import os
import sqlite3
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from ..core.distributed import ProcessGroup
from ..core.errors import UserError
from . import stages, start, tools, trust
from .make_bank import make_bank

SECTIONS = {
    "Start here": start.COMMANDS,
    "Labels and scores": trust.COMMANDS,
    "Single stages": stages.COMMANDS,
    "Tools": tools.COMMANDS,
}
log = logging.getLogger("prc_emo")


class Sections(TyperGroup):
    """Typer shows sections only through rich, which is slow to import."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        commands: dict[str, Any] = dict(self.commands)
        for title in SECTIONS:
            members = {name: c for name, c in commands.items() if c.rich_help_panel == title}
            with formatter.section(title):
                formatter.write_dl(
                    [(name, c.get_short_help_str(200)) for name, c in members.items()]
                )


app = typer.Typer(
    cls=Sections,
    help="Emotion recognition in conversation. Start with `prc-emo run demo`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for title, commands in SECTIONS.items():
    for function in commands:
        app.command(rich_help_panel=title)(function)
app.add_typer(make_bank, name="make-bank", rich_help_panel="Tools")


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
        log.setLevel(logging.DEBUG)
    command = context.invoked_subcommand
    if ProcessGroup.launched().world_size > 1 and command not in ("run", "train", "evaluate"):
        raise UserError(
            f"`{command}` is for one process. Only run, train and evaluate take a launcher."
        )


def _set_up_output() -> None:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    log.handlers = [logging.StreamHandler()]
    log.setLevel(logging.INFO if ProcessGroup.launched().is_main else logging.ERROR)
    log.propagate = False


def main() -> None:
    _set_up_output()
    try:
        app(prog_name="prc-emo")
    except (UserError, OSError, sqlite3.DatabaseError) as error:
        log.debug("The error came from here:", exc_info=True)
        cache = isinstance(error, sqlite3.DatabaseError)
        typer.echo(
            f"error: {'the knowledge cache (set by PRC_EMO_CACHE): ' * cache}{error}", err=True
        )
        sys.exit(2)
