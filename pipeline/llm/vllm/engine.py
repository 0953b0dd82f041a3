"""The child process that holds vLLM: reads a batch a line, and answers with a line."""

import json
import socket
import sys
from typing import Any

# What a recogniser on the same GPU needs for its passes.
SPARE_BYTES = 2 * 2**30


def _free_share() -> float:
    """Asked through NVML, since touching CUDA here would take memory and forbid forking."""
    from vllm.platforms import current_platform
    from vllm.utils.import_utils import import_pynvml

    nvml = import_pynvml()
    nvml.nvmlInit()
    gpu = nvml.nvmlDeviceGetHandleByIndex(current_platform.device_id_to_physical_device_id(0))
    try:
        memory = nvml.nvmlDeviceGetMemoryInfo(gpu)
    except nvml.NVMLError:
        return 1  # a GPU that shares the host's memory, such as GB10, gives no figure
    finally:
        nvml.nvmlShutdown()
    if memory.free < 2 * SPARE_BYTES:
        sys.exit(
            f"Only {memory.free / 2**30:.1f} GiB of the GPU is free. If two vLLM engines are to "
            "share it, lower scoring.gpu_memory, or name a server in knowledge.base_url."
        )
    return float((memory.free - SPARE_BYTES) / memory.total)


def serve(descriptor: int) -> None:
    from vllm import LLM, SamplingParams
    from vllm.lora.request import LoRARequest
    from vllm.platforms import current_platform
    from vllm.sampling_params import StructuredOutputsParams

    channel = socket.socket(fileno=descriptor)
    # The engine's own children must not keep the channel open after this process has died.
    channel.set_inheritable(False)
    lines = channel.makefile(encoding="utf-8")
    options, adapter = json.loads(lines.readline())
    if current_platform.is_cuda():
        options["gpu_memory_utilization"] = min(options["gpu_memory_utilization"], _free_share())
    elif current_platform.is_cpu():
        from prc_emo.core.hardware import this_machine

        options["dtype"] = this_machine().dtype  # vLLM would emulate bfloat16, at a crawl
    llm = LLM(**options, enable_prefix_caching=True)
    channel.sendall(b"ready\n")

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
