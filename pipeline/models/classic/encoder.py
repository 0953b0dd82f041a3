"""One vector an utterance: the mean of a Hugging Face encoder's last states."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby

import torch
from torch import Tensor

from ...core.hardware import this_machine
from ...llm.encoders import load_encoder
from ...llm.loading import load_tokenizer
from ...llm.log_probs import Advance

LONGEST_PIECE = 256  # tokens
TOKENS_PER_PASS = 2048


class UtteranceEncoder:
    """It reads the text alone, so neither a speaker's name nor another turn is in a vector."""

    def __init__(self, name: str, revision: str | None = None, exact: bool = False) -> None:
        """`exact` is for float32. Otherwise it is that or bfloat16: float16 can overflow."""
        halved = this_machine().dtype == torch.bfloat16 and not exact
        self.tokenizer = load_tokenizer(name, revision)
        self.model = load_encoder(name, revision, torch.bfloat16 if halved else torch.float32)

    def pieces(self, texts: Sequence[str]) -> Iterator[tuple[int, list[int]]]:
        """Token ids, each with the number of its text. A long text gives several."""
        encode = partial(self.tokenizer, split_special_tokens=True, verbose=False)
        sample = encode("a", return_special_tokens_mask=True)
        frame, added = sample["input_ids"], sample["special_tokens_mask"]
        opening, closing = frame[: added.index(0)], frame[len(frame) - added[::-1].index(0) :]
        room = min(LONGEST_PIECE, self.tokenizer.model_max_length) - sum(added)
        for number, ids in enumerate(encode(list(texts), add_special_tokens=False)["input_ids"]):
            for start in range(0, len(ids) or 1, room):
                yield number, opening + ids[start : start + room] + closing

    @torch.no_grad()
    def features(self, texts: Sequence[str], advance: Advance = lambda _: None) -> Tensor:
        """A pass holds pieces of one length, so there is no padding to compute or to round with."""
        rows = {text: row for row, text in enumerate(dict.fromkeys(texts))}
        pieces = sorted(self.pieces(list(rows)), key=lambda piece: len(piece[1]))
        sums, counts = torch.zeros(len(rows), self.model.config.hidden_size), torch.zeros(len(rows))
        done = 0
        for length, group in groupby(pieces, lambda piece: len(piece[1])):
            owners, tokens = map(torch.tensor, zip(*group, strict=True))
            size = TOKENS_PER_PASS // length
            for owner, batch in zip(owners.split(size), tokens.split(size), strict=True):
                states = self.model(input_ids=batch.to(self.model.device)).last_hidden_state
                sums.index_add_(0, owner, states.float().sum(1).cpu())
                counts.index_add_(0, owner, torch.full([len(owner)], float(length)))
                before, done = done, done + len(owner) * len(texts)
                advance(done // len(pieces) - before // len(pieces))
        return (sums / counts[:, None])[[rows[text] for text in texts]]
