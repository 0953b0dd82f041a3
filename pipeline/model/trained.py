"""Put a saved model to work, in this process or on vLLM."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..hardware import Machine, this_machine
from ..team import ALONE, Team
from .fit import require_fit
from .folder import Manifest, check_base, weights_of
from .hub import fetching
from .loading import load_base_model, load_config
from .memory import scoring_budget
from .scoring import LocalScorer, Scorer
from .settings import ScoringSettings


def load_with_adapter(folder: Path, manifest: Manifest, machine: Machine) -> Any:
    from peft import PeftModel

    base = load_base_model(manifest.base_model, machine, manifest.prompt.max_tokens)
    check_base(manifest)
    with fetching(str(folder)):
        return PeftModel.from_pretrained(base, folder)


def load_trained_model(folder: Path, manifest: Manifest, machine: Machine) -> Any:
    if manifest.merged:
        return load_base_model(weights_of(folder, manifest), machine, manifest.prompt.max_tokens)
    model = load_with_adapter(folder, manifest, machine)
    # Merging saves the adapter's work on every pass, but would be lossy into 4-bit weights.
    return model if manifest.base_model.quantization else model.merge_and_unload()


def check_fit(folder: Path, manifest: Manifest, settings: ScoringSettings) -> None:
    weights = weights_of(folder, manifest)
    if weights.check_fit and not settings.uses_vllm:
        advice = "Name a vLLM server in scoring.base_url, or try anyway with model.check_fit=false."
        config = load_config(weights.name, weights.revision)
        require_fit(config, bool(weights.quantization), this_machine(), advice)


def open_scorer(
    folder: Path,
    manifest: Manifest,
    settings: ScoringSettings,
    answers: Sequence[Sequence[int]],
    team: Team = ALONE,
) -> Scorer:
    if settings.uses_vllm:
        from .vllm.scoring import EngineScorer, ServerScorer

        kind = ServerScorer if settings.base_url else EngineScorer
        return kind(folder, manifest, settings, answers)
    model = load_trained_model(folder, manifest, this_machine())
    budget = manifest.base_model.tokens_per_pass or scoring_budget(
        model, manifest.prompt.max_tokens
    )
    return LocalScorer(model, answers, team.leaders(budget), team)
