"""Label turns with a language model: make their prompts, and score the labels after each."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path

from ..data.dialogue import Dialogue
from ..exhaustion import explained_failures
from ..knowledge.backends.interface import backend_name
from ..knowledge.notes import Interpretation
from ..model.folder import Manifest
from ..model.recall import Recall
from ..model.scoring import Advance, Scorer, Scores
from ..model.settings import ScoringSettings
from ..model.trained import check_fit, open_scorer
from ..model.tree import Tokens
from ..progress import progress_bar
from ..prompting.builder import Prompt
from .labeller import Labeller, Passage, Scoring, in_groups
from .messages import Explanation
from .prompter import Prompter

PASS_BESIDE_VLLM = 2048  # tokens; it leaves 2 GiB of the card


class PromptedLabeller(Labeller):
    def __init__(self, folder: Path, manifest: Manifest, scoring: ScoringSettings) -> None:
        check_fit(folder, manifest, scoring)
        self.folder, self.manifest, self.scoring = folder, manifest, scoring
        self.prompter = Prompter(folder, manifest)

    @cached_property
    def scorer(self) -> Scorer:
        answers = self.prompter.builder.answers.scored
        with explained_failures("loading the model"):
            return open_scorer(self.folder, self.manifest, self.scoring, answers)

    def load(self, stay: bool) -> None:
        """A knowledge LLM that stays on the same card takes only what this leaves."""
        knowledge, base = self.manifest.knowledge, self.manifest.base_model
        beside = stay and knowledge.enabled and backend_name(knowledge) == "vllm"
        if beside and not base.tokens_per_pass:
            base = base.model_copy(update={"tokens_per_pass": PASS_BESIDE_VLLM})
            self.manifest = self.manifest.model_copy(update={"base_model": base})
        self.scorer  # noqa: B018

    def batch(self, advance: Advance) -> Scoring:
        return partial(self._score, lambda prompts: self.scorer.scores(prompts, advance))

    def live(self) -> Scoring:
        recall = Recall()
        return partial(self._score, lambda prompts: self.scorer.next_scores(prompts[0], recall))

    def close(self) -> None:
        self.prompter.asker.close()
        if scorer := self.__dict__.pop("scorer", None):
            scorer.close()

    def check(self, passage: Passage) -> None:
        self.prompter.builder.check(passage.dialogue, passage.turns)

    @contextmanager
    def prepared(self, passages: Iterable[Passage], total: int) -> Iterator[None]:
        """The knowledge LLM writes everything and leaves, so that each model has the whole card."""
        asker = self.prompter.asker
        if self.manifest.knowledge.enabled:
            with (
                explained_failures("knowledge"),
                progress_bar("knowledge", total, "utterances") as bar,
            ):
                for group in in_groups(passages):
                    self.prompter.notes(group)
                    bar.update(sum(len(passage.turns) for passage in group))
            asker.close()
        before, asker.cache_only = asker.cache_only, True
        try:
            yield
        finally:
            asker.cache_only = before

    def connect(self) -> None:
        if self.manifest.knowledge.enabled and not self.manifest.knowledge.is_imported:
            self.prompter.asker.backend()

    def _score(
        self, score: Callable[[list[Tokens]], Scores], group: Sequence[Passage]
    ) -> tuple[Scores, list[Explanation]]:
        prompts = self.prompter.prompts(group)
        places = ((passage.dialogue, turn) for passage in group for turn in passage.turns)
        explanations = [
            self._explanation(*place, p) for place, p in zip(places, prompts, strict=True)
        ]
        return score([prompt.tokens for prompt in prompts]), explanations

    def _explanation(self, dialogue: Dialogue, turn: int, prompt: Prompt) -> Explanation:
        notes, speaker = prompt.notes, dialogue.turns[turn].speaker
        reading = notes.interpretations.get(turn, Interpretation())
        return Explanation(
            profile=notes.profiles.get(speaker),
            explicit=reading.explicit or None,
            implicit=reading.implicit or None,
            demonstrations=list(prompt.demonstrations),
            knowledge_missing=notes.lack(self.manifest.knowledge, turn, speaker),
        )
