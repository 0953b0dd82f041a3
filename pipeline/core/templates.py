"""Load the Jinja templates that hold all prompt wording."""

import re
from collections.abc import Iterable
from hashlib import sha256
from pathlib import Path
from typing import Any

from ftfy.fixes import uncurl_quotes
from jinja2 import StrictUndefined, TemplateError
from jinja2.sandbox import SandboxedEnvironment

from .errors import UserError, did_you_mean
from .storage import MANIFEST, bundled

NAMES = ("recognition", "knowledge", "bank", "zero_shot")


def template_source(name: str, folder: Path | None) -> str:
    """The bundled macros, followed by any in the user's folder, which take their place.

    A model's own templates are whole and inherit nothing, so that no release changes its prompts.
    """
    file = f"{name}.jinja"
    if folder and not any((folder / f"{known}.jinja").is_file() for known in NAMES):
        cause = "is not a folder"
        if folder.is_dir():
            cause = f"holds none of {', '.join(f'{known}.jinja' for known in NAMES)}"
        raise UserError(f"prompt.templates: {folder} {cause}.")
    paths = [bundled("prompts") / file, *([folder / file] if folder else [])]
    if folder and (folder.parent / MANIFEST).is_file():
        del paths[0]
    return "\n".join(path.read_text(encoding="utf-8-sig") for path in paths if path.exists())


def template_digest(name: str, folder: Path | None) -> str:
    return sha256(template_source(name, folder).encode()).hexdigest()


def macros(name: str, folder: Path | None = None) -> dict[str, list[str]]:
    """The names of each macro's parameters."""
    found = re.findall(r"{%[-+]?\s*macro\s+(\w+)\s*\(([^)]*)", template_source(name, folder))
    return {macro: re.findall(r"(?:^|,)\s*(\w+)", parameters) for macro, parameters in found}


def check_macros(name: str, folder: Path | None, added: Iterable[str] = ()) -> None:
    """Refuse a misspelt macro, which would change nothing. The recipe may have `added` some."""
    source, known = template_source(name, folder), [*macros(name), *added]
    for macro in macros(name, folder):
        if macro not in known and len(re.findall(rf"\b{macro}\b", source)) == 1:
            raise UserError(
                f'{folder}/{name}.jinja: nothing uses the macro "{macro}".'
                + did_you_mean(macro, known)
            )


class Template:
    """A file of macros. Users' text is only ever a macro's argument, never template source."""

    def __init__(self, name: str, folder: Path | None, **variables: object) -> None:
        self.path = (folder or bundled("prompts")) / f"{name}.jinja"
        source = template_source(name, folder)
        # Sandboxed, because templates travel inside model folders.
        environment = SandboxedEnvironment(undefined=StrictUndefined)
        try:
            self.macros: Any = environment.from_string(source, variables).module
        except TemplateError as error:
            raise UserError(f"{self.path}: {error}") from error

    def has(self, macro: str) -> bool:
        return hasattr(self.macros, macro)

    def render(
        self, macro: str, *arguments: object, columns: Iterable[tuple[str, str]] = ()
    ) -> str:
        """The macro's lines without the blank ones, each ending in a line break.

        A macro that has a parameter called `columns` gets the turn's extra columns in it.
        """
        try:
            call = getattr(self.macros, macro)
            values = {name: one_line(value) for name, value in columns}
            wanted = "columns" in call.arguments
            text = call(*arguments, columns=values) if wanted else call(*arguments)
        except (TemplateError, AttributeError, TypeError) as error:
            raise UserError(f"{self.path}, macro {macro}: {error}") from error
        return "".join(f"{line}\n" for line in map(str.strip, text.split("\n")) if line)


def one_line(text: str) -> str:
    """Line breaks separate a prompt's turns, so no text may bring its own.

    Straight quotes take fewer tokens, and make the same line read the same from any keyboard.
    """
    return " ".join(uncurl_quotes(text).split())
