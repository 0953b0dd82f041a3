"""Label turns with a classic model: encode the utterances, and run the network over them."""

from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from ...core.resource_errors import explain_resource_errors
from ...data.dialogue import Dialogue, Passage, Turn, turns_of
from ...llm.log_probs import Advance, LogProbs
from ..family import Family
from ..informed import InformedPredictor
from ..predictor import Explanation, ScoreTurns
from .encoder import UtteranceEncoder
from .features import turn_features, turn_texts
from .manifest import ENCODER, ClassicManifest
from .model import ClassicModel
from .windows import spans, window


class _Read(NamedTuple):
    features: Tensor
    explanation: Explanation


class ClassicPredictor(InformedPredictor):
    def __init__(self, folder: Path, manifest: ClassicManifest) -> None:
        super().__init__(folder, manifest.knowledge)
        self.manifest = manifest

    @cached_property
    def models(self) -> tuple[ClassicModel, UtteranceEncoder]:
        with explain_resource_errors("loading the model", Family.memory_advice):
            network = ClassicModel.load(self.folder, self.manifest)
            return network, UtteranceEncoder(str(self.folder / ENCODER))

    def load(self, stay: bool) -> None:
        self.models  # noqa: B018

    def batch(self, advance: Advance) -> ScoreTurns:
        return partial(self._score, {}, advance)

    def asked_about(self, passage: Passage) -> Passage:
        every = range(len(passage.dialogue.turns))
        read = {turn for span, _ in spans(passage.turns) for turn in every[span]}
        return Passage(passage.dialogue, sorted(read))

    def close(self) -> None:
        super().close()
        self.__dict__.pop("models", None)

    def _score(
        self, known: dict[str, _Read], advance: Advance, group: Sequence[Passage]
    ) -> tuple[LogProbs, list[Explanation]]:
        """`known` has the utterances that the last call used, and is left with this one's."""
        network, _ = self.models
        places = [(p.dialogue, span, turns) for p in group for span, turns in spans(p.turns)]
        texts = [[turn.text for turn in dialogue.turns[span]] for dialogue, span, _ in places]
        wanted = dict.fromkeys(text for some in texts for text in some)
        for text in known.keys() - wanted.keys():
            del known[text]
        if new := [text for text in wanted if text not in known]:
            known |= zip(new, self._read(new), strict=True)
        scores = network.scores(
            [
                window(*place, torch.stack([known[text].features for text in some]))
                for place, some in zip(places, texts, strict=True)
            ]
        )
        advance(len(scores))
        return scores, [known[d.turns[turn].text].explanation for d, turn in turns_of(group)]

    def _read(self, texts: Sequence[str]) -> list[_Read]:
        """Features and commonsense both come from an utterance's text alone."""
        alone = Passage.whole(Dialogue("", tuple(Turn("", text) for text in texts)))
        [notes], commonsense = self.notes([alone]), self.manifest.classic.takes_commonsense
        known = [notes.turns.get(index, {}) for index in alone.turns]
        turns = [turn_texts(*pair, commonsense) for pair in zip(texts, known, strict=True)]
        missing = [self.knowledge.enabled and not found for found in known]
        return [
            _Read(row.clone(), Explanation(knowledge=found, knowledge_missing=lacks))
            for row, found, lacks in zip(
                turn_features(self.models[1], turns), known, missing, strict=True
            )
        ]
