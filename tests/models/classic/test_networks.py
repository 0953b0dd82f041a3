from functools import cache

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from prc_emo.models.classic.manifest import ClassicManifest
from prc_emo.models.classic.model import ClassicModel
from prc_emo.models.classic.networks.dag_erc import predecessors
from prc_emo.models.classic.settings import NAMES, ClassicSettings
from prc_emo.models.classic.windows import BLOCK, MARGIN, spans, window
from support import dialogue

each_network = pytest.mark.parametrize("network", NAMES)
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


@given(casts, casts)
def test_dag_erc_sees_no_later_turn(earlier, later):
    whole, start = staged(earlier + later), staged(earlier)
    start.features.copy_(whole.features[: len(earlier)])
    assert close(model("dag-erc").scores([whole])[: len(earlier)], model("dag-erc").scores([start]))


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
def test_who_speaks_does_count(network):
    scores = model(network).scores
    assert not close(scores([staged("ABAB")])[3], scores([staged("ABBA")])[3])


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
