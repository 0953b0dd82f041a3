"""Real vLLM, from the environment that `make test-vllm` builds."""

import os
from contextlib import contextmanager, suppress

import psutil

from prc_emo.core.hardware import this_machine
from support import free_port, wait_until_healthy

VLLM_ENVIRONMENT = {
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "VLLM_CPU_KVCACHE_SPACE": "2",
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",
}


@contextmanager
def vllm_python(*arguments):
    """Start Python in the vLLM environment, and leave none of its processes behind."""
    process = psutil.Popen(
        [os.environ["VLLM_PYTHON"], *arguments], env=os.environ | VLLM_ENVIRONMENT
    )
    try:
        yield process
    finally:
        with suppress(psutil.NoSuchProcess):
            for member in [*process.children(recursive=True), process]:
                member.kill()
        process.wait()


@contextmanager
def vllm_server(model, *options):
    port = free_port()
    options += ("--model", model, "--host", "127.0.0.1", "--port", port, "--enforce-eager")
    options += ("--max-model-len", "2048", "--gpu-memory-utilization", "0.3")
    options += ("--dtype", str(this_machine().dtype).removeprefix("torch."))
    with vllm_python("-m", "vllm.entrypoints.openai.api_server", *options) as process:
        wait_until_healthy(process, port, 1)
        yield f"http://127.0.0.1:{port}/v1"
