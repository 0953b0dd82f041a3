"""Load the Jinja templates that hold all prompt wording."""

from pathlib import Path
from typing import Any

from ftfy.fixes import uncurl_quotes
from jinja2 import StrictUndefined, TemplateError
from jinja2.sandbox import SandboxedEnvironment

from .errors import UserError
from .storage import bundled


def template_path(name: str, folder: Path | None) -> Path:
    """The user's copy of a template if their folder has one, and otherwise the bundled one."""
    file = f"{name}.jinja"
    if folder and not folder.is_dir():
        raise UserError(f"prompt.templates: {folder} is not a folder.")
    return folder / file if folder and (folder / file).exists() else bundled("prompts") / file


class Template:
    """A file of macros. Users' text is only ever a macro's argument, never template source."""

    def __init__(self, name: str, folder: Path | None, **variables: object) -> None:
        self.path = template_path(name, folder)
        # Sandboxed, because templates travel inside model folders.
        environment = SandboxedEnvironment(undefined=StrictUndefined)
        try:
            source = self.path.read_text(encoding="utf-8-sig")
            self.macros: Any = environment.from_string(source, variables).module
        except TemplateError as error:
            raise UserError(f"{self.path}: {error}") from error

    def render(self, macro: str, *arguments: object) -> str:
        """The macro's lines without the blank ones, each ending in a line break."""
        try:
            text = getattr(self.macros, macro)(*arguments)
        except (TemplateError, AttributeError, TypeError) as error:
            raise UserError(f"{self.path}, macro {macro}: {error}") from error
        return "".join(f"{line}\n" for line in map(str.strip, text.split("\n")) if line)


def one_line(text: str) -> str:
    """Line breaks separate a prompt's turns, so no text may bring its own.

    Straight quotes take fewer tokens, and make the same line read the same from any keyboard.
    """
    return " ".join(uncurl_quotes(text).split())
