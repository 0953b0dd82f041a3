"""DialogueGCN (Ghosal et al., EMNLP 2019). Its first layers are LSTMs, as in its public code."""

import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from ..settings import ClassicSettings
from .attention import DialogueAttention, present


class DialogueGCN(nn.Module):
    """An edge's relation is its two speakers and its direction.

    Speakers count in order of appearance, and those past `settings.speakers` share the last place.
    """

    def __init__(self, settings: ClassicSettings) -> None:
        super().__init__()
        width, self.window, self.speakers = settings.width, settings.window, settings.speakers
        self.relations = 2 * self.speakers**2
        self.sequence = nn.LSTM(width, width, 2, bidirectional=True, dropout=settings.dropout)
        self.match = nn.Linear(2 * width, 2 * width, bias=False)
        self.by_relation = nn.Linear(self.relations * 2 * width, width, bias=False)
        self.own = nn.Linear(2 * width, width)
        self.second = nn.ModuleDict(
            {"lin_rel": nn.Linear(width, width), "lin_root": nn.Linear(width, width, bias=False)}
        )
        self.attention = DialogueAttention(3 * width)
        self.width = 6 * width

    def forward(self, utterances: Tensor, speakers: Tensor, lengths: Tensor) -> Tensor:
        real = present(lengths, speakers.shape[1])
        packed = pack_padded_sequence(utterances, lengths.cpu(), True, enforce_sorted=False)
        nodes, _ = pad_packed_sequence(self.sequence(packed)[0], True, total_length=real.shape[1])
        # Edges are [dialogue, target, source]. A turn has one from itself, even if it is padding.
        turns = torch.arange(real.shape[1], device=real.device)
        ahead = turns - turns[:, None]
        edges = (ahead.abs() <= self.window) & real[:, None] | (ahead == 0)
        who = speakers.clamp(max=self.speakers - 1)
        relation = (who[:, :, None] * self.speakers + who[:, None]) * 2 + (ahead > 0)

        # Equation 1: each node's incoming weights sum to 1.
        weights = (self.match(nodes) @ nodes.mT).masked_fill(~edges, -torch.inf).softmax(-1)
        # Equation 2: a weighted mean for each relation, and a matrix for each.
        members = one_hot(relation, self.relations).to(nodes) * edges[..., None]
        shares = members / members.sum(2, keepdim=True).clamp(min=1) * weights[..., None]
        means = torch.einsum("dtsr,dsw->dtrw", shares, nodes).flatten(2)
        own = self.own(weights.diagonal(dim1=1, dim2=2)[..., None] * nodes)
        first = (self.by_relation(means) + own).relu()
        # Equation 3
        second = self.second["lin_rel"](edges.to(first) @ first) + self.second["lin_root"](first)
        states: Tensor = self.attention(torch.cat([nodes, second.relu()], 2), lengths)
        return states
