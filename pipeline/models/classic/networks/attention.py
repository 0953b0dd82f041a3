"""The attention that several networks share."""

import torch
from torch import Tensor, nn


def present(lengths: Tensor, turns: int) -> Tensor:
    """[dialogues, turns]: true for a turn, and false for padding."""
    return torch.arange(turns, device=lengths.device) < lengths[:, None]


def recall(query: Tensor, memory: Tensor) -> Tensor:
    """The mean of memory [..., entries, width], weighted by each entry's match with the query."""
    return ((query[..., None, :] @ memory.mT).softmax(-1) @ memory).squeeze(-2)


class DialogueAttention(nn.Module):
    """Each turn's state, and beside it a mean of all turns' states weighted by their relevance.

    The papers classify the mean alone, in which a turn's own evidence is easily lost.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.match = nn.Linear(width, width, bias=False)

    def forward(self, states: Tensor, lengths: Tensor) -> Tensor:
        scores = self.match(states) @ states.mT
        scores = scores.masked_fill(~present(lengths, states.shape[1])[:, None], -torch.inf)
        return torch.cat([states, scores.softmax(2) @ states], 2)
