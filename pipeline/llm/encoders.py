"""Load a Hugging Face encoder."""

from typing import Any

import torch
from transformers import AutoModel

from ..core.errors import UserError
from ..core.hardware import this_machine
from .hub import fetching


def load_encoder(name: str, revision: str | None, dtype: torch.dtype) -> Any:
    with fetching(name):
        model = AutoModel.from_pretrained(
            name, revision=revision, dtype=dtype, use_safetensors=True, trust_remote_code=False
        )
    if model.config.is_encoder_decoder:
        raise UserError(f"{name} has a decoder too. Set model.name to an encoder like RoBERTa.")
    return model.to(this_machine().device)
