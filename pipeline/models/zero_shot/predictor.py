"""Label turns with a prompted LLM: its own scores, less each label's bias."""

from collections.abc import Iterable, Sequence

import numpy as np

from ...data.dialogue import Passage
from ...llm.log_probs import Advance, LogProbs
from ...llm.settings import ScoringSettings
from ..predictor import Explanation, Predictor, ScoreTurns
from .labellers import open_labeller
from .manifest import ZeroShotManifest


class ZeroShotPredictor(Predictor):
    def __init__(self, manifest: ZeroShotManifest, scoring: ScoringSettings) -> None:
        self.manifest, self.labeller = manifest, open_labeller(manifest, scoring)

    def load(self, stay: bool) -> None:
        """A long job may find all its scores in the cache, and need no LLM."""
        if stay:
            self.labeller.start()

    def batch(self, advance: Advance) -> ScoreTurns:
        manifest = self.manifest

        def score(passages: Sequence[Passage]) -> tuple[LogProbs, list[Explanation]]:
            found, shortened = self.labeller.scores(passages, advance)
            failed, found = np.isnan(found[:, 0]), found - manifest.bias
            found[failed] = np.log(manifest.shares) * manifest.temperature
            return found, [
                Explanation(demonstrations=manifest.examples, shortened=cut, knowledge_missing=lack)
                for cut, lack in zip(shortened, failed.tolist(), strict=True)
            ]

        return score

    def count_requests(self, passages: Iterable[Passage]) -> str:
        return self.labeller.count_requests(passages)

    def close(self) -> None:
        self.labeller.close()
