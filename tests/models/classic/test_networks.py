from functools import cache

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from prc_emo.models.classic.manifest import ClassicManifest
from prc_emo.models.classic.model import ClassicModel
from prc_emo.models.classic.networks.dag_erc import predecessors
from prc_emo.models.classic.networks.todkat import LabelDecoder, _past_mask
from prc_emo.models.classic.settings import NAMES, ClassicSettings
from prc_emo.models.classic.windows import BLOCK, MARGIN, spans, window
from support import dialogue

each_network = pytest.mark.parametrize("network", NAMES)
past_only = pytest.mark.parametrize("network", ["dag-erc", "todkat"])
casts = st.lists(st.sampled_from("ABCDEF"), min_size=1, max_size=14)


@cache
def model(network):
    """Weights large enough that whatever a turn can see moves its scores."""
    torch.manual_seed(0)
    made = ClassicModel(ClassicSettings(network=network, width=16, window=2), 6, 3)
    for parameter in made.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    return made.eval()


def staged(speakers, seed=0):
    features = torch.randn(len(speakers), 6, generator=torch.Generator().manual_seed(seed))
    said = dialogue(*(f"{speaker}|text|" for speaker in speakers))
    return window(said, slice(0, len(speakers)), range(len(speakers)), features)


def close(a, b):
    return np.allclose(a, b, atol=1e-4)


@each_network
@settings(max_examples=20)
@given(st.lists(casts, min_size=2, max_size=4))
def test_padding_changes_nothing(network, dialogues):
    windows = [staged(speakers, seed) for seed, speakers in enumerate(dialogues)]
    alone = np.concatenate([model(network).scores([one]) for one in windows])
    assert close(model(network)(windows).detach(), alone)
    assert close(model(network).scores(windows), alone)


@past_only
@given(casts, casts)
def test_no_later_turn_is_seen(network, earlier, later):
    whole, start, scores = staged(earlier + later), staged(earlier), model(network).scores
    start.features.copy_(whole.features[: len(earlier)])
    assert close(scores([whole])[: len(earlier)], scores([start]))


@pytest.mark.parametrize(
    ("network", "fields"), [("cosmic", {1, 2, 3, 4, 5}), ("todkat", {1, 3, 5})]
)
def test_each_field_of_commonsense_that_a_network_reads_changes_the_result(network, fields):
    """Here a turn's six vectors are one number each, and the first is the utterance's."""
    before, moved = model(network).scores([staged("ABAB")]), set()
    for field in range(1, 6):
        changed = staged("ABAB")
        changed.features[:, field] += 3
        if not close(model(network).scores([changed]), before):
            moved.add(field)
    assert moved == fields


@settings(max_examples=10)
@given(st.integers(0, 100))
def test_todkats_decoder_gives_what_decoding_turn_by_turn_gives(seed):
    torch.manual_seed(seed)
    decoder, classify, encoded = LabelDecoder(8, 3), torch.nn.Linear(8, 3), torch.randn(12, 1, 8)
    torch.nn.init.normal_(decoder.labels.weight, std=3)  # so that the previous label matters
    previous = [3]
    for count in range(1, 13):
        memory, mask = encoded[:count], _past_mask(encoded[:count], decoder.heads)
        said = decoder.labels(torch.tensor(previous))[:, None]
        states = decoder.norm(decoder.layer(memory + said, memory, mask, mask))
        previous.append(int(classify(states[-1]).argmax()))
    found = decoder(encoded.transpose(0, 1), classify)
    assert close(found[0].detach(), states[:, 0].detach())


def test_todkats_topic_layer_learns_without_labels():
    torch.manual_seed(0)
    made = ClassicModel(ClassicSettings(network="todkat", width=8, dropout=0), 6, 3)
    optimizer, losses = torch.optim.Adam(made.parameters(), 0.02), []
    for _ in range(30):
        made([staged("ABABAB")])
        optimizer.zero_grad()
        made.own_loss.backward()
        optimizer.step()
        losses.append(made.own_loss.item())
    assert losses[-1] < losses[0] / 2


@each_network
def test_what_is_reported_of_later_turns_is_true(network):
    one, other = staged("ABA"), staged("ABA")
    other.features[2] += 3
    same = close(model(network).scores([one])[1], model(network).scores([other])[1])
    settings = {"classic": {"network": network}, "base_model": {}}
    manifest = ClassicManifest(labels=("a", "b"), temperature=1, **settings)
    assert same != bool(manifest.describe("").later_turns)


@each_network
@settings(max_examples=20)
@given(casts, st.permutations(["A", "B", "C", "Zoë", "", "7"]))
def test_renaming_speakers_changes_nothing(network, speakers, names):
    renamed = [names["ABCDEF".index(speaker)] for speaker in speakers]
    scores = model(network).scores
    assert np.array_equal(scores([staged(speakers)]), scores([staged(renamed)]))


@each_network
def test_who_speaks_counts_except_to_todkat(network):
    scores = model(network).scores
    same = close(scores([staged("ABAB")])[3], scores([staged("ABBA")])[3])
    assert same == (network == "todkat")


def test_a_turns_predecessors_reach_back_to_its_speakers_last_turn():
    [edges] = predecessors(torch.tensor([[0, 1, 1, 2, 0, 1]]))
    found = [row.nonzero().flatten().tolist() for row in edges]
    assert found == [[], [0], [1], [0, 1, 2], [0, 1, 2, 3], [2, 3, 4]]


@given(st.sets(st.integers(0, 5 * BLOCK)).map(sorted))
def test_each_turn_is_read_once_with_its_neighbours_in_a_bounded_stretch(turns):
    found = list(spans(turns))
    assert [turn for _, some in found for turn in some] == turns
    for span, some in found:
        assert span.stop - span.start <= BLOCK + 2 * MARGIN
        assert span.start <= max(some[0] - MARGIN, 0) and some[-1] + MARGIN < span.stop
