"""Only a vLLM that works with us is used."""

import ast
import os
import re
import zipfile
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file

from prc_emo.core.errors import UserError
from prc_emo.llm.settings import ADAPTER, ModelSettings, ScoringSettings
from prc_emo.llm.vllm.scoring import ServedModel, ServerScorer
from support import ChatServer

# What we import from vLLM or pass to it, by the file that must define it.
USED = {
    "entrypoints/llm.py": "LLM generate lora_request use_tqdm",
    "engine/arg_utils.py": "model revision max_model_len tensor_parallel_size enforce_eager "
    "gpu_memory_utilization tokenizer_mode structured_outputs_config enable_prefix_caching "
    "enable_lora max_lora_rank",
    "config/structured_outputs.py": "backend disable_any_whitespace",
    "sampling_params.py": "SamplingParams StructuredOutputsParams json structured_outputs seed "
    "temperature top_p repetition_penalty max_tokens logprob_token_ids",
    "lora/request.py": "LoRARequest",
    "platforms/interface.py": "is_cuda device_id_to_physical_device_id",
    "utils/import_utils.py": "import_pynvml",
    "third_party/pynvml.py": "NVMLError nvmlDeviceGetMemoryInfo",
}


@pytest.mark.parametrize("version", ["0.32.0", "0.36.0"])
def test_a_server_that_would_ignore_a_qwen3_5_adapter_is_refused(version):
    save_file({"model.layers.0.linear_attn.out_proj.lora_A.weight": torch.ones(1)}, ADAPTER)
    with ChatServer(pages={"/version": {"version": version}}).running() as llm:
        settings = ScoringSettings(base_url=llm[-1].partition("=")[2])
        arguments = ServedModel("id", ModelSettings(), Path(), 2048), settings, []
        if version == "0.32.0":
            with pytest.raises(UserError, match="ignore this model's adapter"):
                ServerScorer(*arguments)
        else:
            assert ServerScorer(*arguments).name == "id"


@pytest.mark.vllm
def test_the_vllm_that_users_get_has_every_name_that_we_use():
    """Without a GPU only an older build runs, so the official wheel's source is read."""
    wheels = list(Path(os.environ["VLLM_PYTHON"]).parents[1].glob("official/*.whl"))
    if not wheels:
        pytest.skip("the other tests run the official build itself")
    with zipfile.ZipFile(wheels[0]) as wheel:
        for file, names in USED.items():
            tree = ast.dump(ast.parse(wheel.read(f"vllm/{file}")))
            defined = re.findall(r"(?:Def\(name|arg\(arg|target=Name\(id)='(\w+)'", tree)
            assert not set(names.split()) - set(defined), file
