"""Put a saved model to work, in this process or on vLLM."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from ...core.distributed import SINGLE_PROCESS, ProcessGroup
from ...core.hardware import Machine, this_machine
from ...llm.fit import require_fit_here
from ...llm.hub import fetching
from ...llm.loading import load_base_model
from ...llm.scorers import scorer_for
from ...llm.scoring import Scorer
from ...llm.settings import ScoringSettings
from ...llm.vllm.scoring import ServedModel
from .manifest import LanguageManifest, check_base


def load_with_adapter(folder: Path, manifest: LanguageManifest, machine: Machine) -> Any:
    from peft import PeftModel

    base = load_base_model(manifest.base_model, machine, manifest.prompt.max_tokens)
    check_base(manifest)
    with fetching(str(folder)):
        return PeftModel.from_pretrained(base, folder)


def load_trained_model(folder: Path, manifest: LanguageManifest, machine: Machine) -> Any:
    if manifest.merged:
        return load_base_model(manifest.weights(folder), machine, manifest.prompt.max_tokens)
    model = load_with_adapter(folder, manifest, machine)
    # Merging saves the adapter's work on every pass, but would be lossy into 4-bit weights.
    return model if manifest.base_model.quantization else model.merge_and_unload()


def check_fit(folder: Path, manifest: LanguageManifest) -> None:
    if manifest.base_model.check_fit:
        require_fit_here(manifest.weights(folder), "Name a vLLM server in scoring.base_url.")


def open_scorer(
    folder: Path,
    manifest: LanguageManifest,
    settings: ScoringSettings,
    answers: Sequence[Sequence[int]],
    process_group: ProcessGroup = SINGLE_PROCESS,
) -> Scorer:
    adapter = None if manifest.merged else folder
    served = ServedModel(manifest.id, manifest.weights(folder), adapter, manifest.prompt.max_tokens)
    if adapter and settings.uses_vllm and not settings.base_url:
        check_base(manifest)
    load = partial(load_trained_model, folder, manifest, this_machine())
    return scorer_for(served, load, settings, answers, process_group)
