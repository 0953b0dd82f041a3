"""Label turns with a language model: make their prompts, and score the labels after each."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path

from ...core.resource_errors import explain_resource_errors
from ...data.dialogue import Dialogue, Passage, turns_of
from ...knowledge.backends.choice import backend_name
from ...knowledge.kinds import BUILT_IN
from ...llm.log_probs import Advance, LogProbs
from ...llm.prefix_cache import PrefixCache
from ...llm.scoring import Scorer
from ...llm.settings import ScoringSettings
from ...llm.tree import Tokens
from ...prompting.builder import Prompt
from ..informed import InformedPredictor
from ..predictor import Explanation, ScoreTurns
from .inputs import InputPipeline
from .loading import check_fit, open_scorer
from .manifest import LanguageManifest

PASS_BESIDE_VLLM = 2048  # tokens; it leaves 2 GiB of the GPU


class LanguagePredictor(InformedPredictor):
    def __init__(self, folder: Path, manifest: LanguageManifest, scoring: ScoringSettings) -> None:
        if not scoring.uses_vllm:
            check_fit(folder, manifest)
        super().__init__(folder, manifest.knowledge)
        self.manifest, self.scoring = manifest, scoring
        self.inputs = InputPipeline(folder, manifest)

    @cached_property
    def scorer(self) -> Scorer:
        answers = self.inputs.builder.answers.scored
        with explain_resource_errors("loading the model"):
            return open_scorer(self.folder, self.manifest, self.scoring, answers)

    def load(self, stay: bool) -> None:
        """A knowledge LLM that stays on the same GPU takes only what this leaves."""
        knowledge, base = self.manifest.knowledge, self.manifest.base_model
        beside = stay and knowledge.enabled and backend_name(knowledge) == "vllm"
        if beside and not base.tokens_per_pass:
            base = base.model_copy(update={"tokens_per_pass": PASS_BESIDE_VLLM})
            self.manifest = self.manifest.model_copy(update={"base_model": base})
        self.scorer  # noqa: B018

    def batch(self, advance: Advance) -> ScoreTurns:
        return partial(self._score, lambda prompts: self.scorer.scores(prompts, advance))

    def live(self) -> ScoreTurns:
        cache = PrefixCache()
        return partial(self._score, lambda prompts: self.scorer.next_scores(prompts[0], cache))

    def close(self) -> None:
        super().close()
        if scorer := self.__dict__.pop("scorer", None):
            scorer.close()

    def check(self, passage: Passage) -> None:
        self.inputs.builder.check(passage)

    def _score(
        self, score: Callable[[list[Tokens]], LogProbs], group: Sequence[Passage]
    ) -> tuple[LogProbs, list[Explanation]]:
        prompts = self.inputs.prompts(group, self.notes(group))
        explanations = [
            self._explain(*at, p) for at, p in zip(turns_of(group), prompts, strict=True)
        ]
        return score([prompt.tokens for prompt in prompts]), explanations

    def _explain(self, dialogue: Dialogue, turn: int, prompt: Prompt) -> Explanation:
        speaker = dialogue.turns[turn].speaker
        known = prompt.notes.about(turn, speaker)
        built_in = {f: text for kind in BUILT_IN for f, text in known.pop(kind, {}).items() if text}
        return Explanation.model_validate(
            built_in
            | {
                "demonstrations": list(prompt.demonstrations),
                "knowledge": known,
                "shortened": prompt.shortened,
                "knowledge_missing": prompt.notes.lack(self.manifest.knowledge, turn, speaker),
            }
        )
