"""Label conversations with a trained model: many at once, or one as it happens."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path
from threading import RLock
from typing import Any, Self

from pydantic import TypeAdapter, ValidationError

from ..data.dialogue import Dialogue, LabelSet, Turn
from ..errors import UserError
from ..exhaustion import explained_failures
from ..knowledge.backends.interface import backend_name
from ..knowledge.notes import Interpretation
from ..model.folder import find_model
from ..model.recall import Recall
from ..model.scoring import Advance, Scorer, Scores, probabilities
from ..model.trained import check_fit, open_scorer
from ..progress import progress_bar
from ..prompting.builder import Prompt
from ..recipe_files import Values, dotted
from .messages import Chat, Explanation, Message, Recognition, describe_faults
from .prompter import Passage, Prompter, in_groups
from .settings import settings_in_use

PASS_BESIDE_VLLM = 2048  # tokens; it leaves 2 GiB of the card
_CHATS = TypeAdapter(list[Chat])


class EmotionRecognizer:
    """A model folder, loaded. Threads may share one, and take turns."""

    def __init__(self, path: Path, changes: Values) -> None:
        """Loads no weights until they are needed. Most callers want `from_pretrained`."""
        self.folder = find_model(path)
        self.manifest, self.scoring = settings_in_use(self.folder, changes)
        check_fit(self.folder, self.manifest, self.scoring)
        self.prompter = Prompter(self.folder, self.manifest)
        self._lock = RLock()

    @classmethod
    def from_pretrained(
        cls, path: str | os.PathLike[str], settings: Mapping[str, Any] | None = None
    ) -> Self:
        """`settings` are as on the command line, such as {"knowledge.base_url": "http://..."}."""
        recognizer = cls(Path(path).expanduser(), dotted(dict(settings or {}), Path()))
        manifest = recognizer.manifest
        local = manifest.knowledge.enabled and backend_name(manifest.knowledge) == "vllm"
        if local and not manifest.base_model.tokens_per_pass:
            base = manifest.base_model.model_copy(update={"tokens_per_pass": PASS_BESIDE_VLLM})
            recognizer.manifest = manifest.model_copy(update={"base_model": base})
        # First, so that a knowledge LLM on the same card takes only what is left.
        recognizer.scorer  # noqa: B018
        return recognizer

    @property
    def labels(self) -> LabelSet:
        return self.manifest.labels

    @cached_property
    def scorer(self) -> Scorer:
        answers = self.prompter.builder.answers.scored
        with explained_failures("loading the model"):
            return open_scorer(self.folder, self.manifest, self.scoring, answers)

    def predict(self, dialogues: Iterable[Any], explain: bool = False) -> list[list[Recognition]]:
        """For each dialogue, a prediction for each turn.

        A dialogue is a list of turns, or {"id": ..., "turns": [...]}. A turn is a (speaker, text)
        pair, {"speaker": ..., "text": ...} or {"role": ..., "content": ...}.
        """
        try:
            chats = _CHATS.validate_python(dialogues)
        except ValidationError as error:
            raise UserError(describe_faults(error.errors(), "dialogues")) from None
        passages = [Passage.whole(chat.dialogue(number)) for number, chat in enumerate(chats)]
        for passage in passages:
            self.prompter.builder.check(passage.dialogue)
        results = self.recognise(passages, explain)
        return [list(islice(results, len(passage.turns))) for passage in passages]

    def conversation(self) -> "Conversation":
        return Conversation(self)

    def recognise(
        self, passages: Iterable[Passage], explain: bool, advance: Advance = lambda _: None
    ) -> Iterator[Recognition]:
        for group in in_groups(passages):
            yield from self._group(
                group,
                explain,
                lambda prompts: self.scorer.scores([p.tokens for p in prompts], advance),
            )

    def in_turns(
        self, dialogues: Callable[[], Iterable[Dialogue]], explain: bool = False
    ) -> Iterator[Recognition]:
        """For a long job: the knowledge LLM writes everything and leaves, and then the model loads.

        `dialogues` is called for each sweep, so that they need not all be in memory.
        """
        total = 0
        for dialogue in dialogues():
            self.prompter.builder.check(dialogue)
            total += len(dialogue.turns)
        if self.manifest.knowledge.enabled:
            with (
                explained_failures("knowledge"),
                progress_bar("knowledge", total, "utterances") as bar,
            ):
                for group in in_groups(map(Passage.whole, dialogues())):
                    self.prompter.notes(group)
                    bar.update(sum(len(passage.turns) for passage in group))
            self.prompter.asker.close()
            self.prompter.asker.cache_only = True
        self.scorer  # noqa: B018
        with progress_bar("labels", total, "utterances") as bar:
            yield from self.recognise(map(Passage.whole, dialogues()), explain, bar.update)

    def close(self) -> None:
        """End any vLLM process, and let go of the weights."""
        with self._lock:
            self.prompter.asker.close()
            if scorer := self.__dict__.pop("scorer", None):
                scorer.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _group(
        self, group: Sequence[Passage], explain: bool, score: Callable[[list[Prompt]], Scores]
    ) -> list[Recognition]:
        with self._lock, explained_failures("prediction"):
            prompts = self.prompter.prompts(group)
            rows = probabilities(score(prompts), self.manifest.temperature)
        places = ((passage.dialogue, turn) for passage in group for turn in passage.turns)
        return [
            Recognition.of(dialogue, turn, self.labels, row).model_copy(
                update={"explanation": _explanation(dialogue, turn, prompt) if explain else None}
            )
            for (dialogue, turn), prompt, row in zip(places, prompts, rows, strict=True)
        ]


def _explanation(dialogue: Dialogue, turn: int, prompt: Prompt) -> Explanation:
    reading = prompt.notes.interpretations.get(turn, Interpretation())
    return Explanation(
        profile=prompt.notes.profiles.get(dialogue.turns[turn].speaker),
        explicit=reading.explicit or None,
        implicit=reading.implicit or None,
        demonstrations=list(prompt.demonstrations),
    )


class Conversation:
    """A live conversation. Each turn builds on the keys and values of the ones before it."""

    def __init__(self, recognizer: EmotionRecognizer) -> None:
        self._recognizer = recognizer
        self._turns: tuple[Turn, ...] = ()
        self._spellings: dict[str, str] = {}
        self._recall = Recall()

    def __len__(self) -> int:
        return len(self._turns)

    def add(self, speaker: str, text: str, explain: bool = False) -> Recognition:
        """Add a turn and label it. If that fails, the conversation is as it was."""
        try:
            message = Message(speaker=speaker, text=text)
        except ValidationError as error:
            raise UserError(describe_faults(error.errors())) from None
        recognizer = self._recognizer
        with recognizer._lock:
            spellings = dict(self._spellings)
            turns = (*self._turns, message.turn(spellings))
            [result] = recognizer._group(
                [Passage(Dialogue("live", turns), range(len(self), len(turns)))],
                explain,
                lambda prompts: recognizer.scorer.next_scores(prompts[0].tokens, self._recall),
            )
            self._turns, self._spellings = turns, spellings
        return result
