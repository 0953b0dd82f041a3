"""A prefix tree gives what separate prompts give through the stock model."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, set_seed

from prc_emo.core.hardware import Machine, this_machine
from prc_emo.llm.architecture import TREE_TYPES, require_batched_decoding
from prc_emo.llm.attention import patterns
from prc_emo.llm.attention.batch_invariant import BatchInvariantPattern
from prc_emo.llm.attention.blocks import BlockPattern, plain_kernel
from prc_emo.llm.attention.patterns import takes_trees
from prc_emo.llm.decoding import start_decoding
from prc_emo.llm.lean.swap import has_lean_decoder
from prc_emo.llm.likelihood import Completion, log_likelihoods, passes
from prc_emo.llm.loading import load_base_model
from prc_emo.llm.log_probs import probabilities
from prc_emo.llm.prefix_cache import PrefixCache
from prc_emo.llm.scoring import LocalScorer
from prc_emo.llm.settings import ModelSettings
from prc_emo.llm.tree import build_tree
from prc_emo.models.language.trainer import add_adapter
from prc_emo.training.settings import TrainSettings
from support import EXPERTS, SMALL_MODEL, UNSHARED, save_tiny_model

FLOAT32 = Machine("cpu", torch.float32, 2**34)
PLAIN = {"qwen2": {}, "qwen3": {}, "llama": {"attention_bias": True, "mlp_bias": True}}
ANSWERS = [[5], [6, 7], [6, 8, 9]]
sequences = st.lists(
    st.lists(st.sampled_from([1, 2, 256, 257]), min_size=1, max_size=12), min_size=1, max_size=12
).map(lambda rows: [np.array(row, np.int32) for row in rows])


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """New models have no bias and norm weights of one, which would hide a fault."""
    saved = {}
    for kind, changes in (PLAIN | UNSHARED).items():
        saved[kind] = save_tiny_model(tmp_path_factory.mktemp(kind), kind, **changes)
        if kind in PLAIN:
            model = AutoModelForCausalLM.from_pretrained(saved[kind])
            for weight in (weight for weight in model.parameters() if weight.ndim == 1):
                weight.data = weight.data + 0.1 * torch.randn_like(weight)
            saved[kind] += "-varied"
            model.save_pretrained(saved[kind])
    return saved


def dialogue_prompts():
    """Two growing histories after one instruction, long enough to span several blocks."""
    generator = np.random.default_rng(0)
    instruction, prompts = generator.integers(3, 97, 20), []
    for _ in range(2):
        history = instruction
        for _ in range(5):
            history = np.append(history, generator.integers(3, 97, 22))
            prompts.append(np.append(history, generator.integers(3, 97, 17)).astype(np.int32))
    return prompts


def adapted(base, stock=False):
    if stock:
        set_seed(1)
        model = get_peft_model(base, LoraConfig(target_modules="all-linear", r=4, lora_alpha=8))
    else:
        model = add_adapter(base, TrainSettings(lora_rank=4, lora_alpha=8, lora_dropout=0), seed=1)
    for name, parameter in model.named_parameters():
        if "lora_B" in name:
            torch.nn.init.normal_(parameter, std=0.05)
    return model.train()


def gradients(model, scores):
    model.zero_grad()
    scores.mean().backward()
    return torch.cat([p.grad.flatten() for p in model.parameters() if p.requires_grad])


def one_by_one(model, completions):
    scores = []
    for completion in completions:
        tokens = torch.tensor(completion.tokens).long()
        rows = model(input_ids=tokens[None, :-1]).logits[0].log_softmax(-1)
        scores.append(rows.gather(1, tokens[1:, None])[-completion.scored :].sum())
    return torch.stack(scores)


def together(model, completions, budget):
    batches = passes(completions, budget, takes_trees(model))
    return torch.cat([log_likelihoods(model, batch) for batch in batches])


@given(sequences)
def test_a_tree_has_one_node_for_each_prefix_and_knows_its_ancestors(rows):
    tree = build_tree(rows)
    assert len(tree.tokens) == len({tuple(row[: n + 1]) for row in rows for n in range(len(row))})
    for row, path in zip(rows, tree.paths, strict=True):
        assert tree.tokens[path].tolist() == row.tolist()
        assert tree.positions[path].tolist() == list(range(len(row)))
        for depth, node in enumerate(path):
            visible = [other for other in range(node + 1) if node < tree.ends[other]]
            assert visible == path[: depth + 1].tolist()


@pytest.mark.parametrize("kind", TREE_TYPES)
@torch.no_grad()
def test_logits_are_equal_at_every_token_and_in_decoding(tmp_path, kind):
    """Several of these have a sliding window, which is longer than the prompts."""
    folder = save_tiny_model(tmp_path / kind, kind, **EXPERTS if kind == "qwen3_moe" else {})
    ours = load_base_model(ModelSettings(name=folder), FLOAT32, longest=2048)
    stock = AutoModelForCausalLM.from_pretrained(folder, attn_implementation="eager")
    assert takes_trees(ours)
    assert_decodes_as(ours, stock)
    prompts = dialogue_prompts()
    tree = build_tree(prompts)
    assert len(tree.tokens) < sum(map(len, prompts)) / 2
    logits = ours(
        input_ids=torch.tensor(tree.tokens).long()[None],
        position_ids=torch.tensor(tree.positions)[None],
        pattern=BlockPattern(torch.tensor(tree.ends), torch.float32, plain_kernel),
    ).logits[0]
    for prompt, path in zip(prompts, tree.paths, strict=True):
        expected = stock(torch.tensor(prompt).long()[None]).logits[0]
        torch.testing.assert_close(logits[path], expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("checkpointing", [False, True])
@pytest.mark.parametrize("kind", PLAIN | UNSHARED)
def test_likelihoods_and_lora_gradients_are_equal(folders, monkeypatch, kind, checkpointing):
    if checkpointing:  # and attention as a GPU has it
        monkeypatch.setattr(patterns, "recomputes_attention", bool)
    ours = adapted(load_base_model(ModelSettings(name=folders[kind]), FLOAT32))
    stock = adapted(
        AutoModelForCausalLM.from_pretrained(folders[kind], attn_implementation="eager"), stock=True
    )
    if checkpointing:
        ours.activation_checkpointing_enable()
    assert takes_trees(ours) == has_lean_decoder(ours) == (kind in PLAIN)
    completions = [Completion.of(p, answer) for p in dialogue_prompts() for answer in ANSWERS]
    found, expected = together(ours, completions, 300), one_by_one(stock, completions)
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)
    reference = gradients(stock, expected)
    assert reference.abs().max() > 0.01
    torch.testing.assert_close(gradients(ours, found), reference, atol=1e-4, rtol=0)


@pytest.fixture(scope="module")
def pair(folders):
    ours = load_base_model(ModelSettings(name=folders["qwen3"]), FLOAT32)
    return ours, AutoModelForCausalLM.from_pretrained(folders["qwen3"])


@given(sequences, st.integers(1, 60))
def test_any_prompts_and_budget_give_the_same_probabilities(pair, rows, budget):
    ours, stock = pair
    prompts = [row % 97 for row in rows]
    found = probabilities(LocalScorer(ours, ANSWERS, budget).scores(prompts))
    with torch.no_grad():
        scores = one_by_one(stock, [Completion.of(p, a) for p in prompts for a in ANSWERS])
    np.testing.assert_allclose(found, scores.view(len(prompts), -1).softmax(1), atol=1e-4)


def test_two_passes_side_by_side_give_what_one_at_a_time_does(pair):
    scorer, threads, found = LocalScorer(pair[0], ANSWERS, 200), torch.get_num_threads(), []
    try:
        for count in (1, 2):
            torch.set_num_threads(count)
            found.append(scorer.scores(dialogue_prompts()))
    finally:
        torch.set_num_threads(threads)
    np.testing.assert_allclose(*found, atol=1e-5)


@given(sequences)
def test_building_on_the_last_prompt_gives_what_reading_it_whole_does(pair, rows):
    scorer, cache = LocalScorer(pair[0], ANSWERS, 2048), PrefixCache()
    prompts = [row % 97 for row in rows]
    found = np.concatenate([scorer.next_scores(prompt, cache) for prompt in prompts])
    np.testing.assert_allclose(found, scorer.scores(prompts), atol=1e-4)


@pytest.mark.parametrize("offset", [0, 100, -100])
def test_bfloat16_attention_is_right_however_large_the_scores(offset):
    tree = build_tree(dialogue_prompts())
    ends, positions = torch.tensor(tree.ends), torch.tensor(tree.positions)
    torch.manual_seed(0)
    query, key, value = (torch.randint(-1, 2, (1, n, len(ends), 8)).float() for n in (4, 2, 2))
    query[:, :2, :, 0], key[..., 0] = offset, 1
    found = BatchInvariantPattern(ends, positions, 0)(
        0, *(x.bfloat16() for x in (query, key, value)), 1
    )
    expected = BlockPattern(ends, torch.float32, plain_kernel)(0, query, key, value, 1)
    torch.testing.assert_close(found.float(), expected, atol=0.02, rtol=0)


@given(sequences)
def test_bfloat16_attention_shows_each_query_each_ancestor_once(rows):
    tree = build_tree(rows)
    ends, positions = torch.tensor(tree.ends), torch.tensor(tree.positions)
    zeros, value = torch.zeros(1, 1, len(ends), len(ends)), torch.eye(len(ends))[None, None]
    found = BatchInvariantPattern(ends, positions, 0)(
        0, *(x.bfloat16() for x in (zeros, zeros, value)), 1
    )
    expected = BlockPattern(ends, torch.float32, plain_kernel)(0, zeros, zeros, value, 1)
    torch.testing.assert_close(found.float(), expected, atol=0.004, rtol=0)


def test_a_score_does_not_depend_on_its_neighbours():
    """Only a real model is deep enough for one rounding to grow."""
    if torch.cuda.is_available() or torch.cpu.get_capabilities().get("amx_bf16"):
        pytest.skip("these kernels add in another order")
    model = load_base_model(ModelSettings(name=SMALL_MODEL), this_machine())
    scorer, opening = LocalScorer(model, ANSWERS, 2048), np.arange(500, 721, dtype=np.int32)
    prompts, cache = (
        [np.append(opening, 100 + prompt) for prompt in dialogue_prompts()],
        PrefixCache(),
    )
    together = scorer.scores(prompts)
    np.testing.assert_allclose(scorer.scores(prompts[-1:]), together[-1:], atol=1e-3)
    live = [scorer.next_scores(prompt, cache) for prompt in prompts]
    np.testing.assert_allclose(np.concatenate(live), together, atol=1e-3)


@given(sequences, st.integers(14, 60))
def test_no_pass_is_over_budget_and_none_is_lost(rows, budget):
    completions = [Completion.of(row, answer) for row in rows for answer in ANSWERS]
    trees, plain = (list(passes(completions, budget, share)) for share in (True, False))
    assert sum(p.count for p in trees) == sum(p.count for p in plain) == len(completions)
    assert all(p.input_ids.count_nonzero() <= budget for p in trees)
    assert all(p.input_ids.numel() <= budget for p in plain)


def test_a_pass_ends_between_dialogues_if_it_can():
    completions = [Completion.of(prompt, [5]) for prompt in dialogue_prompts()]
    assert [batch.count for batch in passes(completions, 350, True)] == [5, 5]


@pytest.mark.parametrize("kind", PLAIN)
def test_qlora_gradients_are_right_before_and_after_an_evaluation_pass(folders, kind):
    from bitsandbytes.functional import dequantize_4bit
    from bitsandbytes.nn import Linear4bit

    base, packed = (
        load_base_model(
            ModelSettings(name=folders[kind], quantization="nf4", lean_layers=lean), FLOAT32
        )
        for lean in (True, False)
    )
    stock = AutoModelForCausalLM.from_pretrained(folders[kind])
    quantised = {name: m for name, m in packed.named_modules() if isinstance(m, Linear4bit)}
    assert len(quantised) == 14
    for name, module in quantised.items():
        weight = dequantize_4bit(module.weight.data, module.weight.quant_state)
        stock.get_submodule(name).weight.data = weight.float()
    ours, stock, prompts = adapted(base), adapted(stock, stock=True), dialogue_prompts()
    completions = [Completion.of(prompt, [5]) for prompt in prompts]
    expected = gradients(stock, one_by_one(stock, completions))
    for _ in range(2):
        found = gradients(ours.train(), together(ours, completions, 2048))
        torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)
        LocalScorer(ours, ANSWERS, 2048).scores(prompts)


@pytest.mark.parametrize("kind", UNSHARED)
@torch.no_grad()
def test_decoding_in_a_batch_equals_reading_each_row_whole(folders, kind):
    ours = load_base_model(ModelSettings(name=folders[kind]), FLOAT32)
    require_batched_decoding(ours.config)
    assert_decodes_as(ours, AutoModelForCausalLM.from_pretrained(folders[kind]))


def assert_decodes_as(ours, stock):
    prompts = dialogue_prompts()[3:7]
    decoder, rows = start_decoding(ours, prompts, 4), [prompt.tolist() for prompt in prompts]
    for kept in ([0, 1, 2, 3], [0, 3, 2], [2, 1], [0, 1]):
        expected = torch.stack([stock(torch.tensor([row])).logits[0, -1] for row in rows])
        torch.testing.assert_close(decoder.logits, expected, atol=1e-4, rtol=0)
        tokens = expected.argmax(1)[kept]
        rows = [[*rows[row], int(token)] for row, token in zip(kept, tokens, strict=True)]
        decoder.keep(torch.tensor(kept))
        decoder.advance(tokens)
