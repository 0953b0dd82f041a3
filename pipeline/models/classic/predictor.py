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
        self.failed: set[int] = set()  # the hashes of texts whose commonsense could not be had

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
            targets = {dialogue.turns[turn].text for dialogue, turn in turns_of(group)}
            known |= zip(new, self._read(new, targets), strict=True)
        scores = network.scores(
            [
                window(*place, torch.stack([known[text].features for text in some]))
                for place, some in zip(places, texts, strict=True)
            ]
        )
        advance(len(scores))
        return scores, [known[d.turns[turn].text].explanation for d, turn in turns_of(group)]

    def _read(self, texts: Sequence[str], targets: set[str]) -> list[_Read]:
        """Features and commonsense both come from an utterance's text alone.

        A request that has failed is not repeated for a turn that is only context.
        """
        alone = Dialogue("", tuple(Turn("", text) for text in texts))
        asked = [n for n, t in enumerate(texts) if t in targets or hash(t) not in self.failed]
        [notes] = self.notes([Passage(alone, asked)])
        commonsense = self.manifest.classic.takes_commonsense
        turns, explanations = [], []
        for number, text in enumerate(texts):
            known, missing = notes.about(number, ""), notes.lack(self.knowledge, number, "")
            if missing:
                self.failed.add(hash(text))
            else:
                self.failed.discard(hash(text))
            turns.append(turn_texts(text, known, commonsense))
            explanations.append(Explanation(knowledge=known, knowledge_missing=missing))
        rows = turn_features(self.models[1], turns)
        return [_Read(row.clone(), why) for row, why in zip(rows, explanations, strict=True)]
