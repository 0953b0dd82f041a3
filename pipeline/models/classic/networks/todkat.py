"""TODKAT (Zhu et al., ACL 2021). It sees no later turn, no speaker and no gold label."""

from collections.abc import Callable
from math import gcd

import torch
from torch import Tensor, nn
from torch.distributions import Normal, kl_divergence
from torch.nn.functional import pad, softplus

from ..settings import ClassicSettings
from .attention import present, recall

HEADS = 4  # or fewer, to divide the width
TOPICS = 32  # the width of a topic vector
TOPIC_WEIGHT = 0.1  # of the topic layer's own loss, beside that of the labels


class Todkat(nn.Module):
    """The encoder half. `LabelDecoder` is the other."""

    def __init__(self, settings: ClassicSettings) -> None:
        super().__init__()
        self.width = width = settings.width
        self.heads = gcd(width, HEADS)
        self.topic = _TopicLayer(width)
        self.match = nn.Linear(width + TOPICS, width, bias=False)
        self.join = nn.Linear(2 * width + TOPICS, width)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(
                width, self.heads, 2 * width, settings.dropout, norm_first=True
            )
            for _ in range(settings.layers)
        )

    def forward(self, turns: Tensor, speakers: Tensor, lengths: Tensor) -> Tensor:
        said, intent, _, reaction, _, others_reaction = turns.split(self.width, 2)
        topics, self.own_loss = self.topic(said, present(lengths, turns.shape[1]))
        informed = torch.cat([said, topics], 2)
        known = recall(self.match(informed), torch.stack([intent, reaction, others_reaction], 2))
        states: Tensor = self.join(torch.cat([informed, known], 2)).transpose(0, 1)
        mask = _past_mask(states, self.heads)
        for layer in self.layers:
            states = layer(states, mask)
        return states.transpose(0, 1)


class _TopicLayer(nn.Module):
    """A variational autoencoder of the utterances, whose prior follows the previous topic."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.posterior, self.prior = nn.Linear(width, 2 * TOPICS), nn.Linear(TOPICS, 2 * TOPICS)
        self.rebuild = nn.Linear(TOPICS, width)

    def forward(self, utterances: Tensor, real: Tensor) -> tuple[Tensor, Tensor]:
        """Each turn's topic, and the weighted negative evidence lower bound, for each dimension."""
        utterances = utterances.detach()  # or it would pay to make them all alike
        posterior = _normal(self.posterior(utterances))
        drawn = posterior.rsample() if self.training else posterior.mean
        prior = _normal(self.prior(pad(drawn, (0, 0, 1, -1))))
        error = (self.rebuild(drawn) - utterances).square().sum(2) / 2
        bound = (error + kl_divergence(posterior, prior).sum(2))[real].mean()
        return posterior.mean, TOPIC_WEIGHT * bound / utterances.shape[2]


def _normal(parameters: Tensor) -> Normal:
    mean, spread = parameters.chunk(2, -1)
    return Normal(mean, softplus(spread) + 1e-3, validate_args=False)


class LabelDecoder(nn.Module):
    """Reads the labels that it gave to the earlier turns, in training as in prediction."""

    def __init__(self, width: int, labels: int) -> None:
        super().__init__()
        self.heads = gcd(width, HEADS)
        self.labels = nn.Embedding(labels + 1, width)  # the last one stands before the first turn
        self.layer = nn.TransformerDecoderLayer(width, self.heads, 2 * width, 0, norm_first=True)
        self.norm = nn.LayerNorm(width)
        nn.init.normal_(self.labels.weight, std=0.1)

    def forward(self, encoded: Tensor, classify: Callable[[Tensor], Tensor]) -> Tensor:
        """The states of greedy decoding.

        Each pass decodes all turns from the previous pass's labels. A turn depends only on earlier
        ones, so the labels settle on those of decoding turn by turn, in far fewer passes.
        """
        memory = encoded.transpose(0, 1)
        mask, start = _past_mask(memory, self.heads), self.labels.num_embeddings - 1

        def decode(previous: Tensor) -> Tensor:
            states: Tensor = self.layer(memory + self.labels(previous), memory, mask, mask)
            return self.norm(states)  # type: ignore[no-any-return]

        previous = torch.full(memory.shape[:2], start, device=memory.device)
        with torch.no_grad():
            for _ in range(len(memory)):
                chosen = pad(classify(decode(previous)).argmax(2), (0, 0, 1, -1), value=start)
                if torch.equal(chosen, previous):
                    break
                previous = chosen
        return decode(previous).transpose(0, 1)


def _past_mask(states: Tensor, heads: int) -> Tensor:
    """For states [turns, dialogues, width]: bars later turns, and favours near ones (ALiBi)."""
    turns = torch.arange(len(states), device=states.device)
    behind = turns[:, None] - turns
    slopes = 4.0 ** -torch.arange(heads, device=states.device)
    bias = (-slopes[:, None, None] * behind).masked_fill(behind < 0, -torch.inf)
    return bias.repeat(states.shape[1], 1, 1)
