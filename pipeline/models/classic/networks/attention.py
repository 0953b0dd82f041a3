"""The attention over a whole dialogue that DialogueRNN and DialogueGCN end with."""

import torch
from torch import Tensor, nn


def present(lengths: Tensor, turns: int) -> Tensor:
    """[dialogues, turns]: true for a turn, and false for padding."""
    return torch.arange(turns, device=lengths.device) < lengths[:, None]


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
