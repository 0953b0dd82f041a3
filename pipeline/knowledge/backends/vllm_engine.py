"""The child process of the vLLM back end: reads a batch a line, and answers with a line."""

import json
import socket
import sys

from ..settings import KnowledgeSettings
from .interface import CUT_OFF


def serve(descriptor: int) -> None:
    from vllm import LLM, SamplingParams
    from vllm.sampling_params import StructuredOutputsParams

    channel = socket.socket(fileno=descriptor)
    # The engine's own children must not keep the channel open after this process has died.
    channel.set_inheritable(False)
    lines = channel.makefile(encoding="utf-8")
    settings = KnowledgeSettings.model_validate_json(lines.readline())
    llm = LLM(
        model=settings.model,
        revision=settings.revision,
        max_model_len=settings.context_tokens,
        tensor_parallel_size=settings.gpus,
        gpu_memory_utilization=settings.gpu_memory,
        enforce_eager=settings.eager,
        enable_prefix_caching=True,
        # Or a model could spend its whole reply on white space.
        structured_outputs_config={"backend": "guidance", "disable_any_whitespace": True},
    )
    for line in lines:
        batch = json.loads(line)
        results = llm.generate(
            [{"prompt_token_ids": tokens} for tokens, _, _ in batch],
            [
                SamplingParams(
                    temperature=settings.temperature,
                    top_p=settings.top_p,
                    repetition_penalty=settings.repetition_penalty,
                    max_tokens=settings.max_tokens,
                    seed=seed,
                    structured_outputs=StructuredOutputsParams(json=schema),
                )
                for _, schema, seed in batch
            ],
            use_tqdm=False,
        )
        outputs = (result.outputs[0] for result in results)
        answers = [[o.text, CUT_OFF if o.finish_reason == "length" else None] for o in outputs]
        channel.sendall(json.dumps(answers).encode() + b"\n")


if __name__ == "__main__":
    serve(int(sys.argv[1]))
