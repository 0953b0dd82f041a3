"""The LLM's own scores for each label: from its weights, or through a chat server.

Both keep them in the knowledge cache, so an export is read once however many commands label it.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from functools import cached_property, partial
from itertools import batched
from typing import TYPE_CHECKING

import numpy as np

from ...core.errors import UserError
from ...core.storage import digest, model_identity
from ...core.templates import one_line
from ...data.dialogue import Passage, Turn, turns_of
from ...knowledge.ask import Asker
from ...knowledge.cache import Cache
from ...knowledge.counting import count_requests
from ...knowledge.notes import Notes
from ...knowledge.request import Form, shorten
from ...llm.log_probs import Advance, LogProbs
from ...llm.settings import ScoringSettings
from ..predictor import NO_REQUESTS
from .choice import Choice, schema_for
from .manifest import ZeroShotManifest
from .settings import ServerSettings

if TYPE_CHECKING:
    from ...llm.scoring import Scorer

STORED_AT_ONCE = 256  # turns, which is the most that an interruption can cost
LONGEST_LINE = 4000  # characters of a turn that a server is sent
CHOSEN = 0.9  # the probability of a label that a server gives with no log-probabilities


class Labeller(ABC):
    def __init__(self, manifest: ZeroShotManifest) -> None:
        self.reword(manifest)

    def reword(self, manifest: ZeroShotManifest) -> None:
        """Take another prompt for the same LLM, which stays loaded."""
        self.manifest, self.template = manifest, manifest.template()

    @abstractmethod
    def scores(self, passages: Sequence[Passage], advance: Advance) -> tuple[LogProbs, list[bool]]:
        """A row for each turn, of NaN if its request failed, and whether the turn was shortened."""

    @abstractmethod
    def start(self) -> None:
        """Load the weights or reach the server now, and not at the first turn that needs it."""

    @abstractmethod
    def close(self) -> None: ...

    def count_requests(self, passages: Iterable[Passage]) -> str:
        return NO_REQUESTS


class LocalLabeller(Labeller):
    def __init__(self, manifest: ZeroShotManifest, scoring: ScoringSettings) -> None:
        from ...core.hardware import this_machine
        from ...llm.chat import ChatEncoder
        from ...llm.loading import load_tokenizer

        if manifest.knowledge.base_url:
            raise UserError("This model was made from the LLM's weights, and not through a server.")
        self.scoring, self.machine, base = scoring, this_machine(), manifest.base_model
        self.encoder = ChatEncoder(load_tokenizer(base.name, base.revision), manifest.frame)
        super().__init__(manifest)
        runner = (scoring.base_url or "vllm") if scoring.uses_vllm else str(self.machine.dtype)
        weights = model_identity(base.name), base.revision, base.quantization
        self.identity = digest([weights, runner, self.builder.answers.scored])

    def reword(self, manifest: ZeroShotManifest) -> None:
        from ...prompting.builder import PromptBuilder

        super().reword(manifest)
        self.builder = PromptBuilder(
            manifest.prompt, manifest.labels, self.encoder, True, self.template
        )

    @cached_property
    def scorer(self) -> "Scorer":
        from ...llm.fit import require_fit_here
        from ...llm.loading import load_base_model
        from ...llm.scorers import scorer_for
        from ...llm.vllm.scoring import ServedModel

        base, longest = self.manifest.base_model, self.manifest.prompt.max_tokens
        if not self.scoring.uses_vllm:
            require_fit_here(base, "Name a vLLM server in scoring.base_url.")
        load = partial(load_base_model, base, self.machine, longest)
        served = ServedModel(base.name, base, None, longest)
        return scorer_for(served, load, self.scoring, self.builder.answers.scored)

    def scores(self, passages: Sequence[Passage], advance: Advance) -> tuple[LogProbs, list[bool]]:
        name = self.manifest.base_model.name
        rows, shortened = [], []
        with closing(Cache()) as cache:
            for places in batched(turns_of(passages), STORED_AT_ONCE):
                prompts = [self.builder.prompt(*place, Notes(), ()) for place in places]
                keys = [digest([self.identity, prompt.tokens.tolist()]) for prompt in prompts]
                known = {key: entry[1] for key in keys if (entry := cache.find([key]))}
                new = {k: p.tokens for k, p in zip(keys, prompts, strict=True) if k not in known}
                advance(len(keys) - len(new))
                found = self.scorer.scores(list(new.values()), advance).tolist() if new else []
                known |= {key: {"scores": row} for key, row in zip(new, found, strict=True)}
                cache.store((key, name, known[key]) for key in new)
                rows += [known[key]["scores"] for key in keys]
                shortened += [prompt.shortened for prompt in prompts]
        return np.array(rows), shortened

    def start(self) -> None:
        self.scorer  # noqa: B018

    def close(self) -> None:
        if scorer := self.__dict__.pop("scorer", None):
            scorer.close()


class ServerLabeller(Labeller):
    def __init__(self, manifest: ZeroShotManifest) -> None:
        super().__init__(manifest)
        if not manifest.knowledge.base_url:
            raise UserError(
                f"This model asks {manifest.base_model.name} through a server, and no model stores "
                "an address. Name it in knowledge.base_url or, for a teacher, "
                "teacher.knowledge.base_url."
            )
        self.asker = Asker(ServerSettings.of(manifest.knowledge, manifest.base_model), True)

    def scores(self, passages: Sequence[Passage], advance: Advance) -> tuple[LogProbs, list[bool]]:
        labels = self.manifest.labels
        replies = self.asker.answers(list(self._requests(passages)))
        advance(len(replies))
        rows = np.full((len(replies), len(labels)), np.nan)
        for row, reply in zip(rows, replies, strict=True):
            if reply:
                rest = (1 - CHOSEN) / (len(labels) - 1)
                plain = [CHOSEN if label == reply["label"] else rest for label in labels]
                row[:] = np.log(reply["probabilities"] or plain)
        return rows, [len(d.turns[turn].text) > LONGEST_LINE for d, turn in turns_of(passages)]

    def count_requests(self, passages: Iterable[Passage]) -> str:
        return count_requests(list(self._requests(passages)), self.asker.settings)

    def start(self) -> None:
        self.asker.backend()

    def close(self) -> None:
        self.asker.close()

    def _requests(self, passages: Iterable[Passage]) -> Iterator[Choice]:
        labels, render = self.manifest.labels, self.template.render
        task, form, schema = render("instruction"), render("reply"), schema_for(labels)
        for dialogue, target in turns_of(passages):
            earlier = dialogue.turns[self.manifest.prompt.first_turn(target) : target]
            history = "".join(self._line("turn", turn) for turn in earlier)
            question = self._line("target", dialogue.turns[target]) + form
            yield Choice(task, history, question, Form, schema, labels=labels)

    def _line(self, macro: str, turn: Turn) -> str:
        text = one_line(shorten(turn.text, LONGEST_LINE, "... "))
        return self.template.render(macro, one_line(turn.speaker), text, columns=turn.columns)


def open_labeller(manifest: ZeroShotManifest, scoring: ScoringSettings) -> Labeller:
    return ServerLabeller(manifest) if manifest.through_server else LocalLabeller(manifest, scoring)
