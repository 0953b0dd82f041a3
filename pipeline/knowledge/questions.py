"""The requests that a dialogue gives rise to."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from ..core.errors import UserError
from ..core.templates import Template, check_macros, macros, one_line
from ..data.dialogue import Passage, Turn
from .ask import Asker
from .kinds import BUILT_IN, Kind, reply_form
from .notes import Notes
from .request import Request, schema_text, shorten
from .settings import KnowledgeSettings

# More than any tokenizer packs into a token on average. It bounds the work on huge dialogues.
CHARACTERS_PER_TOKEN = 8
SHORTEST = 20  # characters in a field of a reply


@dataclass(frozen=True)
class Question:
    kind: str
    subject: int | str  # a turn or a speaker
    request: Request


def check_kinds(settings: KnowledgeSettings, templates: Path | None) -> None:
    """Before any request is paid for, see that the templates can ask for and show each kind."""
    asking = [f"{name}_{part}" for name in settings.kinds for part in ("task", "question")]
    check_macros("knowledge", templates, asking)
    check_macros("recognition", templates, settings.kinds)
    for name in sorted(settings.wanted.keys() - BUILT_IN.keys()):
        kind = settings.wanted[name]
        shown = ["speaker"] * (kind.scope == "speaker") + list(kind.fields)
        for file, macro, parameters in (
            ("knowledge", f"{name}_task", []),
            ("knowledge", f"{name}_question", ["speaker"] * (kind.scope != "utterance")),
            ("recognition", name, shown),
        ):
            has_turn = file == "recognition" or kind.scope != "utterance"
            with_columns = [*parameters, "columns"] if has_turn else parameters
            if macros(file, templates).get(macro) not in (parameters, with_columns):
                raise UserError(
                    f"knowledge.kinds.{name} needs the macro {macro}({', '.join(parameters)}) in "
                    f"{file}.jinja, in the folder that prompt.templates names."
                )


class Questioner:
    """No turn's label is read here, so none can reach a request."""

    def __init__(
        self, settings: KnowledgeSettings, templates: Path | None, context: bool = False
    ) -> None:
        """With `context`, every utterance of a dialogue is asked about, labelled or not."""
        self.settings, self.context = settings, context
        self.template = Template("knowledge", templates)
        self.gap = self.template.render("gap")
        self.forms = {name: reply_form(name, kind) for name, kind in settings.wanted.items()}
        self.tasks = {name: self.template.render(f"{name}_task") for name in self.forms}
        self.schemas = {
            name: schema_text(form, settings.sentences, SHORTEST, settings.wanted[name].words)
            for name, form in self.forms.items()
        }

    def subjects(self, kind: Kind, passage: Passage) -> Sequence[Any]:
        """The speakers or turns of a passage that get this kind of knowledge."""
        if kind.scope == "speaker":
            return passage.dialogue.speakers
        whole = self.context and kind.scope == "utterance"
        return range(len(passage.dialogue.turns)) if whole else passage.turns

    def questions(self, passage: Passage) -> Iterator[Question]:
        turns = passage.dialogue.turns

        @cache
        def line(index: int) -> str:
            turn = turns[index]
            words = one_line(turn.speaker), one_line(turn.text)
            return self.template.render("turn", *words, columns=turn.columns)

        for name, kind in self.settings.wanted.items():
            subjects = self.subjects(kind, passage)
            if kind.scope == "utterance":
                for at in subjects:
                    alone = self.template.render("utterance", one_line(turns[at].text))
                    yield Question(name, at, self._request(name, self._body([alone])))
            elif kind.scope == "turn":
                for at in subjects:
                    recent = self._body(map(line, range(max(at - self.settings.window, 0), at + 1)))
                    yield Question(name, at, self._request(name, recent, turns[at]))
            else:
                whole = self._body(map(line, range(len(turns))))
                first = {turn.speaker: turn for turn in reversed(turns)}
                for speaker in subjects:
                    yield Question(name, speaker, self._request(name, whole, first[speaker]))

    def notes(self, passages: Sequence[Passage], asker: Asker) -> list[Notes]:
        """The knowledge about each passage, from the cache or else from the LLM."""
        settings, asked = self.settings, [list(self.questions(p)) for p in passages]
        replies = asker.answers([question.request for some in asked for question in some])
        missing = replies.count(None)
        if settings.is_imported and missing > len(replies) * settings.max_failure_rate:
            raise UserError(
                f"{settings.model} can only be imported, and {missing} of {len(replies)} replies "
                "are missing. Run `prc-emo import-knowledge` on the files of all three splits or, "
                "for new conversations, name an LLM that can write them in knowledge.model."
            )
        notes, remaining = [Notes() for _ in passages], iter(replies)
        for found, questions in zip(notes, asked, strict=True):
            for question, reply in zip(questions, remaining, strict=False):
                if reply and question.kind == "interpretation":
                    reply = {
                        field: text * getattr(settings, field) for field, text in reply.items()
                    }
                if reply:
                    place: Any = (
                        found.turns if isinstance(question.subject, int) else found.speakers
                    )
                    place.setdefault(question.subject, {})[question.kind] = reply
        return notes

    def _body(self, lines: Iterable[str]) -> str:
        return shorten(
            "".join(lines), self.settings.context_tokens * CHARACTERS_PER_TOKEN, self.gap
        )

    def _request(self, kind: str, body: str, turn: Turn | None = None) -> Request:
        speaker, columns = ([one_line(turn.speaker)], turn.columns) if turn else ([], ())
        ask = self.template.render(f"{kind}_question", *speaker, columns=columns)
        return Request(self.tasks[kind], body, ask, self.forms[kind], self.schemas[kind], self.gap)
