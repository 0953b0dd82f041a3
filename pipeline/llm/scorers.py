"""Choose what scores a model's labels: this process, vLLM beside it, or a vLLM server."""

from collections.abc import Callable
from typing import Any

from ..core.distributed import SINGLE_PROCESS, ProcessGroup
from .memory import scoring_budget
from .scoring import LocalScorer, Scorer
from .settings import ScoringSettings
from .vllm.scoring import Answers, EngineScorer, ServedModel, ServerScorer


def scorer_for(
    served: ServedModel,
    load: Callable[[], Any],
    settings: ScoringSettings,
    answers: Answers,
    process_group: ProcessGroup = SINGLE_PROCESS,
) -> Scorer:
    """`load` gives the model, if it is to run in this process."""
    if settings.uses_vllm:
        return (ServerScorer if settings.base_url else EngineScorer)(served, settings, answers)
    model = load()
    budget = served.weights.tokens_per_pass or scoring_budget(model, served.max_tokens)
    return LocalScorer(model, answers, process_group.broadcast(budget), process_group)
