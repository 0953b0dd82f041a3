"""The request fields that a server takes. They are found by trial, since error texts all differ."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

from ...request import Fields
from ...settings import KnowledgeSettings

REASONING_TOKENS = 2048  # added to the limit of a reply, for a model that must reason


def _spellings(
    settings: KnowledgeSettings, reasons: bool, schema: str, seed: int
) -> dict[str, list[Fields]]:
    """The ways to ask for each option, best first. An empty one leaves the option out."""
    room = settings.max_tokens + REASONING_TOKENS * reasons
    old, new = {"max_tokens": room}, {"max_completion_tokens": room}
    form = {"name": "reply", "strict": True, "schema": json.loads(schema)}
    penalty = settings.repetition_penalty
    likeliest = [{"logprobs": True, "top_logprobs": count} for count in (20, 5)]
    return {
        "max_tokens": [old | new, new, old],
        "reasoning_effort": [*({"reasoning_effort": e} for e in ("none", "minimal", "low")), {}],
        "response_format": [
            {"response_format": {"type": "json_schema", "json_schema": form}},
            {"response_format": {"type": "json_object"}},
            {},
        ],
        "temperature": [{"temperature": settings.temperature}, {}],
        "top_p": [{"top_p": settings.top_p}, {}],
        "repetition_penalty": [{"repetition_penalty": penalty, "repeat_penalty": penalty}, {}],
        "seed": [{"seed": seed}, {}],
        "chat_template_kwargs": [{"chat_template_kwargs": {"enable_thinking": False}}, {}],
        "logprobs": [*(likeliest if settings.log_probabilities else ()), {}],
    }


@dataclass(frozen=True)
class Dialect:
    """Which spelling of each option is sent. Most servers take the first of each."""

    settings: KnowledgeSettings
    reasons: bool = False
    choices: dict[str, int] = field(default_factory=dict)  # only those that are not the first

    def fields(self, schema: str, seed: int = 0) -> Fields:
        """The user's own fields win, and a null among them leaves a field out."""
        body: Fields = {}
        for option, ways in _spellings(self.settings, self.reasons, schema, seed).items():
            body |= ways[self.choices.get(option, 0)]
        body |= self.settings.extra_body
        return {name: value for name, value in body.items() if value is not None}

    def negotiated(self, accepts: Callable[["Dialect"], bool]) -> Self | None:
        """Start from a bare request, and add each option in the best form that is accepted.

        None if the server takes no request at all.
        """
        options = _spellings(self.settings, self.reasons, "{}", 0)
        found = replace(self, choices={name: len(ways) - 1 for name, ways in options.items()})
        for option, ways in options.items():
            # A model that has been seen to reason ignores "none", and would use its default.
            first = int(self.reasons and option == "reasoning_effort")
            for choice in range(first, len(ways)):
                trial = found._choosing(option, choice, bool(ways[choice]))
                if not ways[choice] or accepts(trial):
                    found = trial
                    break
            else:
                return None
        return found

    def _choosing(self, option: str, choice: int, sent: bool) -> Self:
        choices = {k: v for k, v in (self.choices | {option: choice}).items() if v}
        reasons = self.reasons or (option == "reasoning_effort" and sent and choice > 0)
        return replace(self, choices=choices, reasons=reasons)

    def departures(self) -> str:
        """How requests differ from what the settings ask for."""
        ours, wanted = self.fields("{}"), Dialect(self.settings).fields("{}")
        return ", ".join(
            f"{name}={_brief(ours[name])}" if name in ours else f"no {name}"
            for name, value in wanted.items()
            if ours.get(name) != value
        )


def _brief(value: Any) -> object:
    return value["type"] if isinstance(value, dict) else value
