"""Label turns with a language model: make their prompts, and score the labels after each."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path

from ...core.progress import progress_bar
from ...core.resource_errors import explain_resource_errors
from ...data.dialogue import Dialogue, Passage, turns_of
from ...knowledge.backends.choice import backend_name
from ...knowledge.counting import count_requests
from ...knowledge.kinds import BUILT_IN
from ...knowledge.settings import SMALLER_BATCH
from ...llm.log_probs import GROUP, Advance, LogProbs
from ...llm.prefix_cache import PrefixCache
from ...llm.scoring import Scorer
from ...llm.settings import ScoringSettings
from ...llm.tree import Tokens
from ...prompting.builder import Prompt
from ..predictor import NO_REQUESTS, Explanation, Predictor, ScoreTurns, in_groups
from .inputs import InputPipeline
from .loading import check_fit, open_scorer
from .manifest import LanguageManifest

PASS_BESIDE_VLLM = 2048  # tokens; it leaves 2 GiB of the GPU


class LanguagePredictor(Predictor):
    def __init__(self, folder: Path, manifest: LanguageManifest, scoring: ScoringSettings) -> None:
        if not scoring.uses_vllm:
            check_fit(folder, manifest)
        self.folder, self.manifest, self.scoring = folder, manifest, scoring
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
        self.inputs.asker.close()
        if scorer := self.__dict__.pop("scorer", None):
            scorer.close()

    def check(self, passage: Passage) -> None:
        self.inputs.builder.check(passage)

    @contextmanager
    def prepared(self, passages: Iterable[Passage], total: int) -> Iterator[None]:
        """The knowledge LLM writes everything and leaves, so that each model has the whole GPU."""
        asker = self.inputs.asker
        if self.manifest.knowledge.enabled:
            with (
                explain_resource_errors("knowledge", SMALLER_BATCH),
                progress_bar("knowledge", total, "utterances") as bar,
            ):
                for group in in_groups(passages, GROUP):
                    self.inputs.notes(group)
                    bar.update(sum(len(passage.turns) for passage in group))
            asker.close()
        before, asker.cache_only = asker.cache_only, True
        try:
            yield
        finally:
            asker.cache_only = before

    def count_requests(self, passages: Iterable[Passage]) -> str:
        asked = [q.request for p in passages for q in self.inputs.questioner.questions(p)]
        return count_requests(asked, self.manifest.knowledge) if asked else NO_REQUESTS

    def connect(self) -> None:
        if self.manifest.knowledge.enabled and not self.manifest.knowledge.is_imported:
            self.inputs.asker.backend()

    def _score(
        self, score: Callable[[list[Tokens]], LogProbs], group: Sequence[Passage]
    ) -> tuple[LogProbs, list[Explanation]]:
        prompts = self.inputs.prompts(group)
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
