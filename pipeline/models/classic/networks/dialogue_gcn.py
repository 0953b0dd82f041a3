"""DialogueGCN (Ghosal et al., EMNLP 2019). Its first layers are LSTMs, as in its public code."""

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence
from torch_geometric.nn import GraphConv
from torch_geometric.utils import scatter, softmax, to_dense_batch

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
        # torch-geometric's RGCNConv takes no edge weights, which Equation 2 needs.
        self.by_relation = nn.Linear(self.relations * 2 * width, width, bias=False)
        self.own = nn.Linear(2 * width, width)
        self.second = GraphConv(width, width)
        self.attention = DialogueAttention(3 * width)
        self.width = 6 * width

    def forward(self, utterances: Tensor, speakers: Tensor, lengths: Tensor) -> Tensor:
        real = present(lengths, speakers.shape[1])
        packed = pack_padded_sequence(utterances, lengths.cpu(), True, enforce_sorted=False)
        padded, _ = pad_packed_sequence(self.sequence(packed)[0], True, total_length=real.shape[1])
        nodes = padded[real]
        target, source = self._edges(real)
        who = speakers[real].clamp(max=self.speakers - 1)
        relation = (who[target] * self.speakers + who[source]) * 2 + (source > target)

        # Equation 1: each node's incoming weights sum to 1.
        neighbours = nodes.index_select(0, source)
        weights = softmax((self.match(nodes).index_select(0, target) * neighbours).sum(1), target)
        # Equation 2: a weighted mean for each relation, and a matrix for each.
        slots = len(nodes) * self.relations
        means = scatter(
            weights[:, None] * neighbours, target * self.relations + relation, 0, slots, "mean"
        )
        own = self.own(weights[source == target, None] * nodes)
        first = (self.by_relation(means.view(len(nodes), -1)) + own).relu()
        # Equation 3
        second = self.second(first, torch.stack([source, target])).relu()

        dialogue = real.nonzero()[:, 0]
        both, _ = to_dense_batch(torch.cat([nodes, second], 1), dialogue, 0, real.shape[1])
        states: Tensor = self.attention(both, lengths)
        return states

    def _edges(self, real: Tensor) -> tuple[Tensor, Tensor]:
        """Each turn is joined to itself and to `window` turns on either side."""
        turns = torch.arange(real.shape[1], device=real.device)
        near = ((turns[:, None] - turns).abs() <= self.window) & real[:, :, None] & real[:, None]
        dialogue, target, source = near.nonzero(as_tuple=True)
        node = real.flatten().cumsum(0).view_as(real) - 1
        return node[dialogue, target], node[dialogue, source]
