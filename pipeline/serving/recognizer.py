"""Label conversations with a trained model: many at once, or one as it happens."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from threading import RLock
from typing import Any, Self

from pydantic import TypeAdapter, ValidationError

from ..data.dialogue import Dialogue, LabelSet, Turn
from ..errors import UserError
from ..exhaustion import explained_failures
from ..model.folder import find_model
from ..model.scoring import Advance, probabilities
from ..progress import progress_bar
from ..recipe_files import Values, dotted
from .classic import ClassicLabeller
from .labeller import Labeller, Passage, Scoring, in_groups
from .messages import Chat, Message, Recognition, describe_faults
from .prompted import PromptedLabeller
from .settings import settings_in_use

_CHATS = TypeAdapter(list[Chat])


class EmotionRecognizer:
    """A model folder, loaded. Threads may share one, and take turns."""

    def __init__(self, path: Path, changes: Values) -> None:
        """Loads no weights until they are needed. Most callers want `from_pretrained`."""
        folder = find_model(path)
        self.manifest, scoring = settings_in_use(folder, changes)
        self.labeller: Labeller = (
            ClassicLabeller(folder, self.manifest)
            if self.manifest.classic.network
            else PromptedLabeller(folder, self.manifest, scoring)
        )
        self._lock = RLock()

    @classmethod
    def from_pretrained(
        cls, path: str | os.PathLike[str], settings: Mapping[str, Any] | None = None
    ) -> Self:
        """`settings` are as on the command line, such as {"knowledge.base_url": "http://..."}."""
        recognizer = cls(Path(path).expanduser(), dotted(dict(settings or {}), Path()))
        recognizer.labeller.load(stay=True)
        return recognizer

    @property
    def labels(self) -> LabelSet:
        return self.manifest.labels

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
            self.labeller.check(passage)
        results = self.recognise(passages, explain)
        return [list(islice(results, len(passage.turns))) for passage in passages]

    def conversation(self) -> "Conversation":
        return Conversation(self)

    def recognise(
        self, passages: Iterable[Passage], explain: bool, advance: Advance = lambda _: None
    ) -> Iterator[Recognition]:
        scoring = self.labeller.batch(advance)
        for group in in_groups(passages):
            yield from self._group(group, explain, scoring)

    def in_turns(
        self, dialogues: Callable[[], Iterable[Dialogue]], explain: bool = False
    ) -> Iterator[Recognition]:
        """For a long job, in which any knowledge is written before the model loads.

        `dialogues` is called for each sweep, so that they need not all be in memory.
        """
        total = 0
        for dialogue in dialogues():
            self.labeller.check(Passage.whole(dialogue))
            total += len(dialogue.turns)
        with self.labeller.prepared(map(Passage.whole, dialogues()), total):
            self.labeller.load(stay=False)
            with progress_bar("labels", total, "utterances") as bar:
                yield from self.recognise(map(Passage.whole, dialogues()), explain, bar.update)

    def close(self) -> None:
        """End any vLLM process, and let go of the weights."""
        with self._lock:
            self.labeller.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _group(self, group: Sequence[Passage], explain: bool, score: Scoring) -> list[Recognition]:
        classic = bool(self.manifest.classic.network)
        with self._lock, explained_failures("prediction", classic=classic):
            scores, explanations = score(group)
        rows = probabilities(scores, self.manifest.temperature)
        places = ((passage.dialogue, turn) for passage in group for turn in passage.turns)
        return [
            Recognition.of(dialogue, turn, self.labels, row).model_copy(
                update={
                    "explanation": explanation if explain else None,
                    "knowledge_missing": explanation.knowledge_missing,
                }
            )
            for (dialogue, turn), explanation, row in zip(places, explanations, rows, strict=True)
        ]


class Conversation:
    """A live conversation. Each turn builds on what was computed for the ones before it."""

    def __init__(self, recognizer: EmotionRecognizer) -> None:
        self._recognizer = recognizer
        self._turns: tuple[Turn, ...] = ()
        self._spellings: dict[str, str] = {}
        self._scoring = recognizer.labeller.live()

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
            newest = Passage(Dialogue("live", turns), range(len(self), len(turns)))
            [result] = recognizer._group([newest], explain, self._scoring)
            self._turns, self._spellings = turns, spellings
        return result
