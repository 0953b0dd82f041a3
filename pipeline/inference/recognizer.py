"""Label conversations with a trained model: many at once, or one as it happens."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from threading import RLock
from typing import Any, Self

from pydantic import TypeAdapter, ValidationError

from ..core.errors import UserError
from ..core.progress import progress_bar
from ..core.resource_errors import explain_resource_errors
from ..data.dialogue import Dialogue, LabelSet, Passage, Turn, turns_of
from ..llm.log_probs import GROUP, Advance, probabilities
from ..models.finding import find_model
from ..models.predictor import ScoreTurns, in_groups
from ..recipes.files import Values, dotted
from .frames import frame_settings, is_frame, predict_frame
from .messages import Chat, Message, Recognition, describe_faults
from .settings import Use, settings_in_use

_CHATS = TypeAdapter(list[Chat])


class EmotionRecognizer:
    """A model folder, loaded. Threads may share one, and take turns."""

    def __init__(self, path: Path, changes: Values) -> None:
        """Loads no weights until they are needed. Most callers want `from_pretrained`."""
        folder = find_model(path)
        own = {name: value for name, value in changes.items() if name not in Use.model_fields}
        self._family, self.manifest, scoring = settings_in_use(folder, own)
        use = Use.of(changes, self.manifest)
        self.speakers, self._threshold = use.data.speakers, use.threshold
        self.predictor = self._family.open_predictor(folder, self.manifest, scoring)
        self._lock = RLock()

    @classmethod
    def from_pretrained(
        cls,
        path: str | os.PathLike[str],
        settings: Mapping[str, Any] | None = None,
        revision: str | None = None,
    ) -> Self:
        """A folder, or a name on the Hub.

        `settings` are as on the command line, such as {"knowledge.base_url": "http://..."}.
        """
        recognizer = cls(find_model(path, revision), dotted(dict(settings or {}), Path()))
        recognizer.predictor.load(stay=True)
        return recognizer

    @property
    def labels(self) -> LabelSet:
        return self.manifest.labels

    def predict(
        self,
        dialogues: Iterable[Any],
        explain: bool = False,
        settings: Mapping[str, Any] | None = None,
    ) -> Any:
        """For each dialogue, a list with a prediction for each turn by one of `speakers`.

        A dialogue is a list of turns, or {"id": ..., "turns": [...]}. A turn is a (speaker, text)
        pair, {"speaker": ..., "text": ...} or {"role": ..., "content": ...}.

        A DataFrame with a turn a row gives a DataFrame with the same index. `settings` say how to
        read it, such as {"data.columns.text": "Body"}.
        """
        if is_frame(dialogues):
            data = frame_settings(dialogues, settings or {}, self.manifest, self.speakers)
            return predict_frame(dialogues, data, self.manifest, self._label_all, explain)
        if settings:
            raise UserError("`settings` say how to read a DataFrame, and this is none.")
        try:
            chats = _CHATS.validate_python(dialogues)
        except ValidationError as error:
            raise UserError(describe_faults(error.errors(), "dialogues")) from None
        passages = [self.passage(chat.dialogue(number)) for number, chat in enumerate(chats)]
        results = iter(self._label_all(passages, explain))
        return [list(islice(results, len(passage.turns))) for passage in passages]

    def passage(self, dialogue: Dialogue) -> Passage:
        """The turns that this model labels. The others are context."""
        return Passage.whole(dialogue).spoken_by(self.speakers)

    def check(self, passage: Passage) -> None:
        """Refuse now a turn that would be refused later."""
        for name in self.manifest.reading.extra_columns if self.manifest.reading else ():
            for number, turn in enumerate(passage.dialogue.turns, 1):
                if name not in dict(turn.columns):
                    raise UserError(
                        f'Turn {number} lacks "{name}" in its columns, which this model reads.'
                    )
        self.predictor.check(passage)

    def conversation(self) -> "Conversation":
        return Conversation(self)

    def recognise(
        self, passages: Iterable[Passage], explain: bool, advance: Advance = lambda _: None
    ) -> Iterator[Recognition]:
        scoring = self.predictor.batch(advance)
        for group in in_groups(passages, GROUP):  # the same groups as in evaluation
            yield from self._group(group, explain, scoring)

    def in_turns(
        self, passages: Callable[[], Iterable[Passage]], explain: bool = False
    ) -> Iterator[Recognition]:
        """Label a long job. Any knowledge is written first, before the model loads.

        `passages` is called for each sweep, so that they need not all be in memory.
        """
        total = 0
        for passage in passages():
            self.check(passage)
            total += len(passage.turns)
        with self.predictor.prepared(passages(), total):
            self.predictor.load(stay=False)
            with progress_bar("labels", total, "utterances") as bar:
                yield from self.recognise(passages(), explain, bar.update)

    def _label_all(self, passages: Sequence[Passage], explain: bool) -> list[Recognition]:
        """As `in_turns`, for a caller who will come back: any knowledge LLM stays."""
        for passage in passages:
            self.check(passage)
        with progress_bar("labels", sum(len(p.turns) for p in passages), "utterances") as bar:
            return list(self.recognise(passages, explain, bar.update))

    def close(self) -> None:
        """End any vLLM process, and let go of the weights."""
        with self._lock:
            self.predictor.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _group(
        self, group: Sequence[Passage], explain: bool, score: ScoreTurns
    ) -> list[Recognition]:
        with self._lock, explain_resource_errors("prediction", self._family.memory_advice):
            scores, explanations = score(group)
        rows = probabilities(scores, self.manifest.temperature)
        found = [
            Recognition.of(
                *place,
                self.labels,
                row,
                explanation=why if explain else None,
                knowledge_missing=why.knowledge_missing,
                shortened=why.shortened,
            )
            for place, why, row in zip(turns_of(group), explanations, rows, strict=True)
        ]
        if threshold := self._threshold:
            return [
                r.model_copy(update={"label": threshold.choose(r.probabilities)}) for r in found
            ]
        return found


class Conversation:
    """A live conversation. Each turn builds on what was computed for the ones before it."""

    def __init__(self, recognizer: EmotionRecognizer) -> None:
        self._recognizer = recognizer
        self._turns: tuple[Turn, ...] = ()
        self._spellings: dict[str, str] = {}
        self._scoring = recognizer.predictor.live()

    def __len__(self) -> int:
        return len(self._turns)

    def add(
        self,
        speaker: str,
        text: str,
        explain: bool = False,
        columns: Mapping[str, str] | None = None,
    ) -> Recognition | None:
        """Add a turn and label it. If that fails, the conversation is as it was.

        None for a speaker whom the model does not label.
        """
        try:
            message = Message(speaker=speaker, text=text, columns=dict(columns or {}))
        except ValidationError as error:
            raise UserError(describe_faults(error.errors())) from None
        recognizer = self._recognizer
        with recognizer._lock:
            spellings = dict(self._spellings)
            turns = (*self._turns, message.turn(spellings))
            newest = Passage(Dialogue("live", turns), range(len(self), len(turns)))
            recognizer.check(Passage.whole(Dialogue("live", turns[-1:])))
            result = None
            if newest.spoken_by(recognizer.speakers).turns:
                [result] = recognizer._group([newest], explain, self._scoring)
            self._turns, self._spellings = turns, spellings
        return result
