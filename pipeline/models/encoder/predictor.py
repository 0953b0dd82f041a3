"""Label turns with a context encoder."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from ...core.resource_errors import explain_resource_errors
from ...data.dialogue import Passage
from ...llm.scoring import Advance, LogProbs
from ..family import Family
from ..predictor import Explanation, Predictor, ScoreTurns
from .manifest import EncoderManifest
from .model import ContextEncoder


class EncoderPredictor(Predictor):
    def __init__(self, folder: Path, manifest: EncoderManifest) -> None:
        self.folder, self.manifest = folder, manifest

    @cached_property
    def model(self) -> ContextEncoder:
        with explain_resource_errors("loading the model", Family.memory_advice):
            manifest = self.manifest
            return ContextEncoder.load(self.folder, manifest.encoder, len(manifest.labels))

    def load(self, stay: bool) -> None:
        self.model  # noqa: B018

    def batch(self, advance: Advance) -> ScoreTurns:
        def score(passages: Sequence[Passage]) -> tuple[LogProbs, list[Explanation]]:
            windows = [w for passage in passages for w in self.model.windows.for_scoring(passage)]
            scores = self.model.scores(windows)
            advance(len(scores))
            return scores, [Explanation(shortened=cut) for w in windows for cut in w.shortened]

        return score

    def close(self) -> None:
        self.__dict__.pop("model", None)
