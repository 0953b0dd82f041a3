"""Label turns with a classic model: encode the utterances, and run the network over them."""

from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path

import torch
from torch import Tensor

from ...core.resource_errors import explain_resource_errors
from ...data.dialogue import Passage
from ...llm.log_probs import Advance, LogProbs
from ..family import Family
from ..predictor import Explanation, Predictor, ScoreTurns
from .encoder import UtteranceEncoder
from .manifest import ENCODER, ClassicManifest
from .model import ClassicModel
from .windows import spans, window


class ClassicPredictor(Predictor):
    def __init__(self, folder: Path, manifest: ClassicManifest) -> None:
        self.folder, self.manifest = folder, manifest

    @cached_property
    def models(self) -> tuple[ClassicModel, UtteranceEncoder]:
        with explain_resource_errors("loading the model", Family.memory_advice):
            network = ClassicModel.load(self.folder, self.manifest)
            return network, UtteranceEncoder(str(self.folder / ENCODER))

    def load(self, stay: bool) -> None:
        self.models  # noqa: B018

    def batch(self, advance: Advance) -> ScoreTurns:
        return partial(self._score, {}, advance)

    def close(self) -> None:
        self.__dict__.pop("models", None)

    def _score(
        self, known: dict[str, Tensor], advance: Advance, group: Sequence[Passage]
    ) -> tuple[LogProbs, list[Explanation]]:
        """`known` has the vectors that the last call used, and is left with this one's."""
        network, encoder = self.models
        places = [(p.dialogue, span, turns) for p in group for span, turns in spans(p.turns)]
        texts = [[turn.text for turn in dialogue.turns[span]] for dialogue, span, _ in places]
        wanted = dict.fromkeys(text for some in texts for text in some)
        for text in known.keys() - wanted.keys():
            del known[text]
        if new := [text for text in wanted if text not in known]:
            known |= {t: row.clone() for t, row in zip(new, encoder.features(new), strict=True)}
        scores = network.scores(
            [
                window(*place, torch.stack([known[text] for text in some]))
                for place, some in zip(places, texts, strict=True)
            ]
        )
        advance(len(scores))
        return scores, [Explanation()] * len(scores)
