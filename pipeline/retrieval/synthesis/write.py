"""A round of writing: from scenarios to subtopics to labelled dialogues."""

import heapq
from collections import Counter
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, create_model, field_validator

from ...core.errors import UserError
from ...core.settings import Section
from ...core.storage import digest
from ...core.templates import Template, check_macros, one_line
from ...data.text import clean_label, clean_text
from ...knowledge.ask import answers_to
from ...knowledge.request import Form, Prose, Request, schema_text
from ...knowledge.settings import KnowledgeSettings
from .rounds import Draft, Round, kept_counts, load_rounds, save_round

REPLY_TOKENS_PER_ITEM = 80


class Plan(Section):
    scenarios: tuple[str, ...] = Field(min_length=1)
    labels: tuple[str, ...] = Field(min_length=2)
    subtopics: int = Field(ge=1, le=80)
    dialogues: int = Field(ge=1)
    turns: int = Field(ge=2, le=80)

    @field_validator("labels")
    @classmethod
    def cleaned(cls, labels: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(map(clean_label, labels)))


def one_of(labels: tuple[str, ...]) -> Any:
    return Literal[labels]


def write_round(folder: Path, plan: Plan, llm: KnowledgeSettings, templates: Path | None) -> str:
    rounds = load_rounds(folder)
    if rounds and rounds[-1].answers is None:
        raise UserError(
            f"Round {len(rounds)} in {folder} is not verified yet, and the next round aims at what "
            "it leaves scarce. Run `prc-emo make-bank sheet` or `judge`, and then `verify`."
        )
    check_macros("bank", templates)
    template = Template("bank", templates, labels=plan.labels)
    situations = list(product(_subtopics(plan, llm, template), range(plan.dialogues)))
    number = len(rounds) + 1
    aims = scarce_first(kept_counts(rounds), plan.labels, len(situations), plan.turns / 3)
    turn = create_model("Turn", __base__=Form, text=Prose, label=one_of(plan.labels))
    turns = Field(min_length=2, max_length=plan.turns)
    form = create_model("Dialogue", __base__=Form, turns=(list[turn], turns))  # type: ignore[valid-type]
    task, schema = template.render("dialogue_task", plan.turns), schema_text(form, llm.sentences)
    questions = [
        template.render("dialogue_question", *subtopic, aim, f"{number}.{copy + 1}")
        for (subtopic, copy), aim in zip(situations, aims, strict=True)
    ]
    requests = [Request(task, "", question, form, schema) for question in questions]
    replies = answers_to(requests, _with_room(llm, plan.turns))
    # Ordered by hash, so that a dialogue's place in the sheet does not give away its aim.
    dialogues = sorted({digest(reply): reply for reply in replies if reply}.items())
    drafts = [
        Draft(
            id=f"u{digest([number, key, index])[:12]}",
            dialogue_id=f"r{number}-d{place}",
            turn=index,
            speaker="AB"[index % 2],
            text=clean_text(written["text"]),
            label=written["label"],
        )
        for place, (key, reply) in enumerate(dialogues, 1)
        for index, written in enumerate(reply["turns"])
    ]
    if not drafts:
        raise UserError(f"{llm.model} wrote no usable dialogue.")
    save_round(folder, Round(number=number, labels=plan.labels, writer=llm.model, drafts=drafts))
    aimed = ", ".join(f"{label} {count}" for label, count in Counter(aims).most_common())
    return (
        f"Round {number}: {len(dialogues)} dialogues with {len(drafts)} utterances, aimed at "
        f"{aimed}.\nNext: prc-emo make-bank sheet {folder} -o first.xlsx"
    )


def scarce_first(kept: Counter[str], labels: tuple[str, ...], count: int, gain: float) -> list[str]:
    """The emotion that each dialogue aims at: the scarcest, supposing each adds `gain` to it."""
    heap = sorted((float(kept[label]), label) for label in labels)
    aims = []
    for _ in range(count):
        expected, label = heap[0]
        heapq.heapreplace(heap, (expected + gain, label))
        aims.append(label)
    return aims


def _subtopics(plan: Plan, llm: KnowledgeSettings, template: Template) -> Iterator[tuple[str, str]]:
    subtopics = (list[Prose], Field(min_length=1, max_length=plan.subtopics))
    form = create_model("Subtopics", __base__=Form, subtopics=subtopics)
    schema = schema_text(form, llm.sentences)
    requests = [
        Request(template.render("subtopics", scenario, plan.subtopics), "", "", form, schema)
        for scenario in plan.scenarios
    ]
    replies = answers_to(requests, _with_room(llm, plan.subtopics))
    for scenario, reply in zip(plan.scenarios, replies, strict=True):
        for subtopic in dict.fromkeys(reply["subtopics"] if reply else ()):
            yield scenario, one_line(subtopic)


def _with_room(llm: KnowledgeSettings, items: int) -> KnowledgeSettings:
    """Defaults for a long, inventive reply. A penalty would punish the JSON keys that recur."""
    defaults = {
        "max_tokens": REPLY_TOKENS_PER_ITEM * (items + 1),
        "temperature": 0.9,
        "repetition_penalty": 1.0,
    }
    return llm.model_copy(
        update={k: v for k, v in defaults.items() if k not in llm.model_fields_set}
    )
