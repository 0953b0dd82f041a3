"""The requests that a dialogue gives rise to."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from ..data.dialogue import Dialogue
from ..templates import Template, one_line
from .notes import Interpretation, Notes
from .request import Fields, Form, Prose, Request, schema_text, shorten
from .settings import KnowledgeSettings

# More than any tokenizer packs into a token on average. It bounds the work on huge dialogues.
CHARACTERS_PER_TOKEN = 8
SHORTEST = 20  # characters in an interpretation or a profile


class InterpretationForm(Form):
    explicit: Prose
    implicit: Prose


class ProfileForm(Form):
    profile: Prose


FORMS: dict[str, type[Form]] = {"interpretation": InterpretationForm, "profile": ProfileForm}


@dataclass(frozen=True)
class Question:
    subject: int | str  # a turn to interpret, or a speaker to profile
    request: Request


class Questioner:
    """Only speakers and texts are read here, so no gold label can reach a request."""

    def __init__(self, settings: KnowledgeSettings, templates: Path | None) -> None:
        self.settings = settings
        self.template = Template("knowledge", templates)
        self.gap = self.template.render("gap")
        self.tasks = {kind: self.template.render(f"{kind}_task") for kind in FORMS}
        self.schemas = {
            kind: schema_text(form, settings.sentences, SHORTEST) for kind, form in FORMS.items()
        }

    def questions(self, dialogue: Dialogue, targets: Iterable[int]) -> Iterator[Question]:
        @cache
        def line(index: int) -> str:
            turn = dialogue.turns[index]
            return self.template.render("turn", one_line(turn.speaker), one_line(turn.text))

        for target in targets if self.settings.explicit or self.settings.implicit else ():
            recent = self._body(map(line, range(max(target - self.settings.window, 0), target + 1)))
            speaker = dialogue.turns[target].speaker
            yield Question(target, self._request("interpretation", recent, speaker))
        if self.settings.profiles:
            whole = self._body(map(line, range(len(dialogue.turns))))
            for speaker in dialogue.speakers:
                yield Question(speaker, self._request("profile", whole, speaker))

    def notes(self, questions: Iterable[Question], replies: Iterator[Fields | None]) -> Notes:
        """Takes one of the replies for each question."""
        profiles, interpretations = {}, {}
        for question in questions:
            if reply := next(replies):
                if isinstance(question.subject, str):
                    profiles[question.subject] = reply["profile"]
                else:
                    interpretations[question.subject] = Interpretation(
                        explicit=reply["explicit"] if self.settings.explicit else "",
                        implicit=reply["implicit"] if self.settings.implicit else "",
                    )
        return Notes(profiles=profiles, interpretations=interpretations)

    def _body(self, lines: Iterable[str]) -> str:
        return shorten(
            "".join(lines), self.settings.context_tokens * CHARACTERS_PER_TOKEN, self.gap
        )

    def _request(self, kind: str, body: str, speaker: str) -> Request:
        question = self.template.render(f"{kind}_question", one_line(speaker))
        return Request(self.tasks[kind], body, question, FORMS[kind], self.schemas[kind], self.gap)
