"""Turn text into token ids so that only the chat template can produce control tokens."""

import json
import re
from typing import Any, Self

from pydantic import BaseModel, NonNegativeInt
from tokenizers import Tokenizer

from ..core.errors import UserError

_MESSAGE, _REPLY = "PRC-EMO-MESSAGE", "PRC-EMO-REPLY"
_TURNS = [{"role": "user", "content": _MESSAGE}, {"role": "assistant", "content": _REPLY}]
# They differ in every field, so whatever a template makes of the date differs too.
_DATES = ("2001-02-03", "2012-11-20")
_THINK, _END_THINK = "<think>", "</think>"


class ChatFrame(BaseModel, frozen=True):
    """The tokens before the user's message, and those that lead from it to the model's reply."""

    opening: list[NonNegativeInt]
    closing: list[NonNegativeInt] = []

    @classmethod
    def of(cls, tokenizer: Any, chat: bool = True) -> Self:
        """A frame with no date in it, which the reply follows. Without `chat` there is none."""
        if not chat:
            return cls(opening=[t for t in tokenizer("").input_ids if t == tokenizer.bos_token_id])
        if not tokenizer.chat_template:
            raise UserError(
                f"{tokenizer.name_or_path} has no chat template. Choose an instruction-tuned "
                "model or, for the model that you train, set prompt.chat=false."
            )
        prompt = _undated(tokenizer, _TURNS[:1], add_generation_prompt=True)
        opening, closing = prompt.split(_MESSAGE)
        # A finished exchange shows what else precedes a reply, such as gpt-oss's channel.
        replied = _undated(tokenizer, _TURNS).partition(_MESSAGE)[2].partition(_REPLY)[0]
        more = replied.removeprefix(closing)
        if replied.startswith(closing) and more.strip() and _THINK not in more:
            closing = replied
        if _THINK in closing.rpartition(_END_THINK)[2]:
            closing += f"\n{_END_THINK}\n\n"
        return cls._encoded(tokenizer, opening, closing)

    @classmethod
    def unedited(cls, tokenizer: Any) -> Self:
        """The template's own generation prompt, on which a model of format 1 was trained."""
        prompt = _rendered(tokenizer, _TURNS[:1], add_generation_prompt=True)
        return cls._encoded(tokenizer, *prompt.split(_MESSAGE))

    @classmethod
    def _encoded(cls, tokenizer: Any, *parts: str) -> Self:
        opening, closing = (tokenizer.encode(part, add_special_tokens=False) for part in parts)
        return cls(opening=opening, closing=closing)


def _rendered(tokenizer: Any, turns: list[dict[str, str]], **options: object) -> str:
    text: str = tokenizer.apply_chat_template(
        turns, tokenize=False, enable_thinking=False, **options
    )
    if text.count(_MESSAGE) != 1:
        raise UserError(
            f"The chat template of {tokenizer.name_or_path} does not take a plain text message. "
            "Choose another model or, for the model that you train, set prompt.chat=false."
        )
    return text


def _undated(tokenizer: Any, turns: list[dict[str, str]], **options: object) -> str:
    """The template's text without the lines that change with the date. Control tokens all stay."""
    marks = [_MESSAGE, _REPLY, *map(str, tokenizer.added_tokens_decoder.values())]
    border = re.compile(f"({'|'.join(map(re.escape, marks))})|(?<=\n)")

    def pieces(date: str) -> list[str]:
        # A template asks for the date in one of these two ways.
        clock = f"{{% macro strftime_now(format) %}}{date}{{% endmacro %}}"
        dated = {"chat_template": clock + tokenizer.get_chat_template(), "date_string": date}
        return list(filter(None, border.split(_rendered(tokenizer, turns, **dated, **options))))

    return "".join(a for a, b in zip(*map(pieces, _DATES), strict=True) if a == b)


class ChatEncoder:
    """Tokenises a message apart from the frame around it. `ending` finishes a reply."""

    def __init__(self, tokenizer: Any, frame: ChatFrame | None = None) -> None:
        # Without its added tokens, the tokenizer reads "<|im_end|>" or "<think>" as plain text.
        spec = json.loads(tokenizer.backend_tokenizer.to_str())
        bare: dict[str, object] = {"added_tokens": [], "truncation": None, "padding": None}
        self._plain = Tokenizer.from_str(json.dumps(spec | bare))
        frame = frame or ChatFrame.of(tokenizer)
        self.opening, self.closing = frame.opening, frame.closing
        self.ending: list[int] = [tokenizer.eos_token_id]

    def encode(self, text: str) -> list[int]:
        ids: list[int] = self._plain.encode(text, add_special_tokens=False).ids
        return ids

    def message(self, text: str) -> list[int]:
        """A whole prompt: the message in its frame."""
        return self.opening + self.encode(text) + self.closing
