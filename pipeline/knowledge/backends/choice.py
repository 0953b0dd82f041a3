"""Choose a back end and start it."""

from dataclasses import replace
from importlib.util import find_spec

from ...core.errors import UserError
from ..settings import KnowledgeSettings
from .interface import Backend


def backend_name(settings: KnowledgeSettings) -> str:
    if settings.backend:
        return settings.backend
    if settings.base_url:
        return "openai"
    from ...core.hardware import this_machine

    if this_machine().device != "cuda":
        return "transformers"
    return "vllm" if find_spec("vllm") or _is_quantised(settings) else "transformers"


def _is_quantised(settings: KnowledgeSettings) -> bool:
    """transformers would need further packages for such weights, and vLLM is the better advice."""
    from ...llm.loading import load_config

    return bool(
        getattr(load_config(settings.model, settings.revision), "quantization_config", None)
    )


def open_backend(settings: KnowledgeSettings) -> Backend:
    name = backend_name(settings)
    if name == "openai":
        from .server.backend import ServerBackend

        return ServerBackend(settings)
    if settings.extra_body:
        raise UserError("knowledge.extra_body is for a server. Name one in knowledge.base_url.")
    if settings.check_fit:
        _check_fit(settings)
    if name == "vllm":
        from .vllm import VllmBackend

        return VllmBackend(settings)
    from .transformers import TransformersBackend

    return TransformersBackend(settings)


def _check_fit(settings: KnowledgeSettings) -> None:
    from ...core.hardware import this_machine
    from ...llm.fit import require_fit
    from ...llm.loading import load_config

    machine = this_machine()
    require_fit(
        load_config(settings.model, settings.revision),
        nf4=False,
        machine=replace(machine, memory=machine.memory * settings.gpus),
        advice="Name a server with knowledge.base_url, choose a smaller knowledge.model as the "
        "recipe `demo` does, or try anyway with knowledge.check_fit=false.",
    )
