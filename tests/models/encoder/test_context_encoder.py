import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoConfig, AutoModel, AutoTokenizer

from prc_emo import EmotionRecognizer, UserError
from prc_emo.core.storage import read_json
from prc_emo.data.dialogue import Dialogue, Passage, Turn
from prc_emo.models.encoder import passes, windows
from prc_emo.models.encoder.model import HEAD_GAIN, ContextEncoder
from prc_emo.models.encoder.settings import ContextSettings
from prc_emo.recipes.files import load_recipe
from prc_emo.runs import runner
from support import assert_same_predictions, chats, json_lines, write_csv

pytestmark = pytest.mark.usefixtures("no_figures")
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
RUN = Path("run")
KINDS = {
    "bert": {},
    "roberta": {},
    "xlm-roberta": {},
    "modernbert": {"local_attention": 8, "bos_token_id": 1, "eos_token_id": 2},
}
turns = st.lists(
    st.builds(Turn, st.sampled_from(["Ann", "Bob"]), st.text("ab ?", min_size=1, max_size=90)),
    min_size=1,
    max_size=14,
).map(tuple)


def tiny(folder, kind, later_turns=False, **changes):
    tokenizer = AutoTokenizer.from_pretrained(MINILM)
    shape = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2}
    shape |= {"num_hidden_layers": 2, "pad_token_id": 0, "initializer_range": 0.3}
    torch.manual_seed(0)
    config = AutoConfig.for_model(kind, vocab_size=len(tokenizer), **shape, **changes)
    AutoModel.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    model = ContextEncoder(
        str(folder), None, ContextSettings(window=48, later_turns=later_turns), 3
    )
    torch.nn.init.normal_(model.head.weight, std=0.02)
    return model


@pytest.fixture(scope="module", params=KINDS)
def model(request, tmp_path_factory):
    return tiny(tmp_path_factory.mktemp("encoder"), request.param, **KINDS[request.param])


@pytest.fixture(scope="module")
def both_ways(tmp_path_factory):
    return tiny(tmp_path_factory.mktemp("both"), "bert", later_turns=True)


def scores(model, some, wanted=None):
    passage = Passage(Dialogue("d", some), wanted or range(len(some)))
    return passes.scores(model.network, list(model.windows.for_scoring(passage)))


@given(turns)
def test_neither_later_turns_nor_padding_nor_batching_change_a_score(model, monkeypatch, some):
    monkeypatch.setattr(windows, "BLOCK", 6)
    live = [scores(model, some[: turn + 1], [turn]) for turn in range(len(some))]
    np.testing.assert_allclose(np.concatenate(live), scores(model, some), atol=1e-4)


def test_history_counts_and_later_turns_do_on_request(model, both_ways):
    model.require_masking()
    first, second, other = Turn("Ann", "Hello"), Turn("Bob", "Go away"), Turn("Ann", "I love it")
    assert abs(scores(model, (first, second))[1] - scores(model, (other, second))[1]).max() > 0.01
    assert (
        abs(scores(both_ways, (first, second)) - scores(both_ways, (first, other)))[0].max() > 0.01
    )


def test_one_turn_has_the_states_that_the_stock_encoder_gives(model):
    [window] = model.windows.for_scoring(Passage.whole(Dialogue("d", (Turn("Ann", "a b " * 15),))))
    tokens = torch.tensor(window.turns, device=model.encoder.device)
    states = model.encoder(input_ids=tokens).last_hidden_state.mean(1)
    expected = (HEAD_GAIN * model.head(states)).log_softmax(1).numpy(force=True)
    for found in (passes.scores(model.network, [window]), model.log_probabilities([window])):
        np.testing.assert_allclose(found.tolist(), expected, atol=1e-4)


@given(turns, st.data())
def test_each_wanted_turn_is_labelled_once_in_a_window_that_fits(both_ways, some, data):
    wanted = sorted(data.draw(st.sets(st.sampled_from(range(len(some))), min_size=1)))
    passage, cutter = Passage(Dialogue("d", some), wanted), both_ways.windows
    names = cutter.encode([some[turn].speaker for turn in wanted])
    for found in map(list, (cutter.for_scoring(passage), cutter.for_training(passage, 0.5))):
        assert max(map(len, found)) <= 48
        assert [[w.turns[t][not t]] for w in found for t in w.targets] == names
    alone = [scores(both_ways, some, [turn]) for turn in wanted]
    np.testing.assert_allclose(np.concatenate(alone), scores(both_ways, some, wanted), atol=1e-4)


def test_a_long_dialogue_costs_in_proportion_to_its_length(both_ways, monkeypatch):
    cutter, texts = both_ways.windows, []
    encode = cutter.encode
    monkeypatch.setattr(cutter, "encode", lambda some: texts.extend(some) or encode(some))

    def work(length, wanted=None):
        texts.clear()
        dialogue = Dialogue("d", (Turn("Ann", "How are you?"),) * length)
        tokens = sum(map(len, cutter.for_scoring(Passage(dialogue, wanted or range(length)))))
        return np.array([tokens, len(texts)])

    assert (work(5000) <= 10.5 * work(500)).all()
    assert (work(5000, [4900]) <= work(5000, [164])).all()


@pytest.mark.parametrize("kind", ["convbert", "deberta-v2"])
def test_an_encoder_that_would_read_later_turns_is_refused(tmp_path, kind):
    changes = {"embedding_size": 32} if kind == "convbert" else {}
    with pytest.raises(UserError, match=r"encoder\.later_turns=true"):
        tiny(tmp_path, kind, **changes).require_masking()


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    changes = [f"data.path={write_csv(folder / 'chats.csv', chats())}", f"model.name={MINILM}"]
    changes += [f"output={folder / 'run'}", "train.epochs=3", "curriculum.enabled=true"]
    runner.run(load_recipe("encoder", [*changes, "train.report_to=none"]))
    return folder / "run"


def test_what_it_cannot_do_is_refused(command, trained):
    assert "at most 512" in command("run", trained, "output=new", "encoder.window=640", code=2).err
    assert "Use `export --onnx`" in command("export", trained, "--merge", code=2).err


def test_an_int8_export_agrees_and_predicts_without_torch(command, trained):
    assert "same label" in command("export", trained, "--onnx", "-o", "small").out
    script = "import sys; sys.modules['torch'] = None; from prc_emo.cli import main; main()"
    words = ["predict", "small", trained / "data" / "test.jsonl", "-o", "out.jsonl"]
    subprocess.run([sys.executable, "-c", script, *words], check=True)
    found = json_lines(Path("out.jsonl"))
    assert_same_predictions(found, json_lines(trained / "predictions.jsonl"), 0.03)
    live = EmotionRecognizer.from_pretrained("small").conversation()
    first = [row for row in found if row["dialogue_id"] == "test0"]
    assert_same_predictions([live.add(r["speaker"], r["text"]) for r in first], first, 0.005)
    assert "already" in command("export", "small", "--onnx", code=2).err


def test_it_learns_and_its_folder_labels_files_and_live_turns_as_the_run_did(command, trained):
    shutil.copytree(trained, RUN)
    metrics, expected = read_json(RUN / "metrics.json"), json_lines(RUN / "predictions.jsonl")
    assert metrics["test"]["accuracy"] > 0.9 and not metrics["saw_later_turns"]["history"]
    assert "context encoder" in (RUN / "report.html").read_text()
    shutil.copytree(RUN / "model", "moved")
    shutil.rmtree(RUN)
    rows = [row for row in chats() if row["split"] == "test"]
    command("predict", "moved", write_csv(Path("new.csv"), rows), "-o", "out.jsonl")
    assert_same_predictions(json_lines(Path("out.jsonl")), expected, 1e-4)
    live = EmotionRecognizer.from_pretrained("moved").conversation()
    found = [live.add(r["speaker"], r["text"]) for r in rows if r["dialogue_id"] == "test0"]
    assert_same_predictions(found, expected[: len(found)], 1e-4)
    long = live.add("Ann", "very " * 1000 + "wonderful")
    assert long.shortened and not found[0].shortened
