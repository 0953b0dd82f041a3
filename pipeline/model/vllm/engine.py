"""The child process that holds vLLM: reads a batch a line, and answers with a line."""

import json
import socket
import sys
from typing import Any

# What a recogniser on the same card needs for its passes.
SPARE_BYTES = 2 * 2**30


def serve(descriptor: int) -> None:
    import torch
    from vllm import LLM, SamplingParams
    from vllm.lora.request import LoRARequest
    from vllm.sampling_params import StructuredOutputsParams

    channel = socket.socket(fileno=descriptor)
    # The engine's own children must not keep the channel open after this process has died.
    channel.set_inheritable(False)
    lines = channel.makefile(encoding="utf-8")
    options, adapter = json.loads(lines.readline())
    if torch.cuda.device_count():
        # Asked through NVML, since touching CUDA here would take memory and forbid forking.
        from vllm.platforms import current_platform

        total = current_platform.get_device_total_memory()
        free = total - torch.cuda.device_memory_used(0) - SPARE_BYTES
        options["gpu_memory_utilization"] = min(options["gpu_memory_utilization"], free / total)
    llm = LLM(**options, enable_prefix_caching=True)

    def sampling(schema: str | None = None, **values: Any) -> Any:
        form = StructuredOutputsParams(json=schema) if schema else None
        return SamplingParams(**values, structured_outputs=form)

    for line in lines:
        batch = json.loads(line)
        results = llm.generate(
            [{"prompt_token_ids": tokens} for tokens, _ in batch],
            [sampling(**values) for _, values in batch],
            lora_request=LoRARequest("adapter", 1, adapter) if adapter else None,
            use_tqdm=False,
        )
        answers = []
        for (_, values), result in zip(batch, results, strict=True):
            output, wanted = result.outputs[0], values.get("logprob_token_ids", ())
            scores = [output.logprobs[0][token].logprob for token in wanted]
            answers.append([output.text, output.finish_reason, scores])
        channel.sendall(json.dumps(answers).encode() + b"\n")


if __name__ == "__main__":
    serve(int(sys.argv[1]))
