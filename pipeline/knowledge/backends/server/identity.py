"""Make sure that replies come from the model under whose name they will be cached."""

import re
from collections.abc import Callable
from contextlib import suppress
from threading import Lock

import openai

from ....core.errors import UserError
from ...settings import KnowledgeSettings

NO_SUCH_MODEL = "prc-emo-no-such-model"
VERSION = re.compile(r"(:latest|[-@]\d{4}-?\d\d-?\d\d)$")


def _same(first: str, second: str) -> bool:
    """Servers add a date or a tag to a name, and give it with or without its owner or folder."""
    a, b = (name.lower().rpartition("/")[2] for name in (first, second))
    return a == b or VERSION.sub("", a) == b or VERSION.sub("", b) == a


class Identity:
    """A name that the server does not list or repeat may be its own alias for a model. It is
    that if the server refuses a name that cannot exist. llama.cpp answers to anything.
    """

    def __init__(
        self, settings: KnowledgeSettings, client: openai.OpenAI, answers_to: Callable[[str], bool]
    ) -> None:
        self.settings, self.answers_to = settings, answers_to
        self.lock = Lock()
        self.answering = ""
        self.listed: list[str] = []
        with suppress(Exception):  # not every server has a list, or a well-formed one
            models = client.with_options(max_retries=0).models.list()
            self.listed = [str(model.id) for model in models.data]

    def check(self, reported: object) -> None:
        """`reported` is the `model` of a reply."""
        asked = self.settings.model
        name = reported if isinstance(reported, str) and reported else asked
        with self.lock:
            if not self.answering:
                # An echo of the name proves nothing, so the list counts too.
                others = [] if any(_same(n, asked) for n in self.listed) else self.listed
                others = others if _same(name, asked) else [name]
                if others and self.answers_to(NO_SUCH_MODEL):
                    raise UserError(
                        f'{self.settings.base_url} serves "{others[0]}" under any name, and not '
                        f'"{asked}". Set {self.settings.model_key} to that, or start the server '
                        "with the model that you mean and its name (for llama.cpp, --alias)"
                    )
                self.answering = name
            if not _same(name, self.answering):
                raise UserError(
                    f'{self.settings.base_url} began to answer with "{name}" in place of '
                    f'"{self.answering}"'
                )
