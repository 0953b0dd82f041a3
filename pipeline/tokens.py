"""Turn text into token ids so that only the chat template can produce control tokens."""

import json
from typing import Any

from tokenizers import Tokenizer

from .errors import UserError

_MESSAGE = "PRC-EMO-MESSAGE"


class ChatEncoder:
    """Tokenises a message apart from the frame around it.

    `opening` comes before the user's message, `closing` leads to the model's reply, and `ending`
    finishes that reply. Without `chat` the model just continues the text.
    """

    def __init__(self, tokenizer: Any, chat: bool = True) -> None:
        # Without its added tokens, the tokenizer reads "<|im_end|>" or "<think>" as plain text.
        spec = json.loads(tokenizer.backend_tokenizer.to_str())
        bare: dict[str, object] = {"added_tokens": [], "truncation": None, "padding": None}
        self._plain = Tokenizer.from_str(json.dumps(spec | bare))
        self.ending: list[int] = [tokenizer.eos_token_id]
        self.opening: list[int] = [
            t for t in tokenizer("").input_ids if t == tokenizer.bos_token_id
        ]
        self.closing: list[int] = []
        if not chat:
            return
        if not tokenizer.chat_template:
            raise UserError(
                f"{tokenizer.name_or_path} has no chat template. Choose an instruction-tuned "
                "model or, for the model that you train, set prompt.chat=false."
            )
        frame = tokenizer.apply_chat_template(
            [{"role": "user", "content": _MESSAGE}],
            tokenize=False,
            add_generation_prompt=True,
            enable_thinking=False,
        )
        self.opening, self.closing = (
            tokenizer.encode(part, add_special_tokens=False) for part in frame.split(_MESSAGE)
        )

    def encode(self, text: str) -> list[int]:
        ids: list[int] = self._plain.encode(text, add_special_tokens=False).ids
        return ids

    def message(self, text: str) -> list[int]:
        """A whole prompt: the message in its frame."""
        return self.opening + self.encode(text) + self.closing
