"""A real llama.cpp server, which runs SmolLM2 in 8 bits."""

import json
import subprocess
from contextlib import contextmanager

import gguf
from gguf import GGMLQuantizationType
from transformers import AutoModelForCausalLM

from support import SMALL_MODEL, free_port, wait_until_healthy


def write_gguf(path, tokenizer):
    model = AutoModelForCausalLM.from_pretrained(SMALL_MODEL)
    config, writer = model.config, gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    ids, special = range(config.vocab_size), tokenizer.added_tokens_decoder
    writer.add_token_list(tokenizer.convert_ids_to_tokens(list(ids)))
    kinds = gguf.TokenType
    writer.add_token_types([kinds.CONTROL if i in special else kinds.NORMAL for i in ids])
    merges = json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]
    writer.add_token_merges([" ".join(pair) for pair in merges])
    writer.add_eos_token_id(tokenizer.eos_token_id)
    writer.add_add_bos_token(False)
    writer.add_chat_template(tokenizer.chat_template)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, weight in model.named_parameters():
        values = weight.detach().float()
        if "q_proj" in name or "k_proj" in name:
            # llama.cpp rotates neighbouring dimensions, and transformers a head's two halves.
            values = (
                values.unflatten(0, (-1, 2, config.head_dim // 2)).transpose(1, 2).flatten(0, 2)
            )
        kind = GGMLQuantizationType.Q8_0 if values.ndim == 2 else GGMLQuantizationType.F32
        stored = gguf.quantize(values.numpy(), kind)
        writer.add_tensor(names.get_name(name, [".weight"]), stored, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@contextmanager
def llama_server(folder, tokenizer):
    path = folder / "smol.gguf"
    write_gguf(path, tokenizer)
    port = free_port()
    options = ["--host", "127.0.0.1", "--port", port, "--ctx-size", "1024", "--parallel", "2"]
    arguments = ["llama-server", "--model", path, "--threads", "1", *options]
    with subprocess.Popen(arguments, stderr=subprocess.DEVNULL) as process:
        wait_until_healthy(process, port, 0.1)
        yield ["knowledge.enabled=true", f"knowledge.base_url=http://127.0.0.1:{port}/v1"]
        process.kill()
    path.unlink()
