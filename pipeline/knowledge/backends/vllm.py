"""vLLM on this machine, with no server."""

from collections.abc import Sequence

from ...llm.vllm.process import ENDED, VllmProcess, require_vllm
from ..settings import KnowledgeSettings
from .interface import CUT_OFF, Backend, Job, Reply

BATCH_SIZE = 512


class VllmBackend(Backend):
    def __init__(self, settings: KnowledgeSettings) -> None:
        require_vllm(
            "name a server in knowledge.base_url, or set knowledge.backend=transformers with a "
            "knowledge.model that is not quantised, such as Qwen/Qwen3-4B"
        )
        from ...llm.loading import load_config, load_tokenizer
        from .local import RequestEncoder

        self.capacity = settings.batch_size or BATCH_SIZE
        config = load_config(settings.model, settings.revision)
        tokenizer = load_tokenizer(settings.model, settings.revision)
        self.encoder = RequestEncoder(settings, tokenizer, config)
        self.sampling = settings.model_dump(
            include={"temperature", "top_p", "repetition_penalty", "max_tokens"}
        )
        options = {
            "model": settings.model,
            "revision": settings.revision,
            "max_model_len": self.encoder.context,
            "tensor_parallel_size": settings.gpus,
            "gpu_memory_utilization": settings.gpu_memory,
            "enforce_eager": settings.eager,
            # The prompts come from that tokenizer, and guidance refuses Mistral's own older ones.
            "tokenizer_mode": "hf",
            # Or a model could spend its whole reply on white space.
            "structured_outputs_config": {"backend": "guidance", "disable_any_whitespace": True},
        }
        self.process = VllmProcess(options)

    def exchange(self, jobs: Sequence[Job]) -> list[Reply]:
        outputs = self.process.generate(
            (
                self.encoder.encode(job.request),
                self.sampling | {"schema": job.request.schema, "seed": job.seed},
            )
            for job in jobs
        )
        if outputs is None:
            return [Reply(job, failure=ENDED, fatal=True) for job in jobs]
        return [
            Reply(job, output.text, CUT_OFF if output.finish_reason == "length" else None)
            for job, output in zip(jobs, outputs, strict=True)
        ]

    def close(self) -> None:
        self.process.close()
