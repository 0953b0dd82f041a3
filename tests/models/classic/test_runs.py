import shutil
from itertools import starmap
from pathlib import Path

import pytest
import torch
from fastapi.testclient import TestClient
from transformers import AutoConfig, AutoModel, AutoTokenizer, ByT5Tokenizer

from prc_emo import EmotionRecognizer
from prc_emo.core.storage import read_json
from prc_emo.data.dialogue import Dialogue, Passage, Turn
from prc_emo.models.classic.encoder import UtteranceEncoder
from prc_emo.models.classic.settings import NAMES
from prc_emo.models.classic.windows import BLOCK
from prc_emo.recipes.files import load_recipe
from prc_emo.runs import runner
from prc_emo.serving.api import make_app
from prc_emo.serving.batcher import Batcher
from prc_emo.training.monitor import Monitor
from prc_emo.training.plan import TrainingPlan
from support import (
    WORDS,
    ChatServer,
    assert_same_predictions,
    chats,
    completion,
    json_lines,
    probabilities,
    prompt_of,
    stages_run,
    with_wrong_test_labels,
    write_csv,
)

pytestmark = pytest.mark.usefixtures("no_figures")
RUN = Path("run")
MINILM = "sentence-transformers/all-MiniLM-L6-v2"


@pytest.fixture(scope="module")
def encoder(tmp_path_factory, tiny_model):
    """A one-layer BERT with random weights."""
    folder = tmp_path_factory.mktemp("encoder")
    tokenizer = AutoTokenizer.from_pretrained(tiny_model)
    shape = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2}
    config = AutoConfig.for_model("bert", vocab_size=len(tokenizer), num_hidden_layers=1, **shape)
    torch.manual_seed(0)
    AutoModel.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def small(folder, encoder):
    return [
        "classic",
        f"data.path={write_csv(folder / 'chats.csv', chats())}",
        f"model.name={encoder}",
        f"output={folder / 'run'}",
        "classic.encoder.epochs=0",
        "classic.width=16",
        "classic.dropout=0.1",
        "curriculum.buckets=2",
        "train.epochs=4",
        "train.utterances_per_step=12",
        "train.learning_rate=0.01",
        "train.report_to=none",
    ]


@pytest.fixture
def classic(tmp_path, encoder):
    return small(tmp_path, encoder)


@pytest.fixture(scope="module")
def dag_run(tmp_path_factory, encoder):
    folder = tmp_path_factory.mktemp("dag")
    name, *changes = small(folder, encoder)
    runner.run(load_recipe(name, changes))
    return folder / "run"


@pytest.mark.parametrize("network", ["dialogue-rnn", "dialogue-gcn", "dag-erc"])
def test_a_network_learns_and_its_folder_predicts_as_the_run_did(command, classic, network):
    command("run", *classic, f"classic.network={network}", f"model.name={MINILM}")
    metrics, expected = read_json(RUN / "metrics.json"), json_lines(RUN / "predictions.jsonl")
    assert metrics["test"]["accuracy"] > 0.8
    assert metrics["saw_later_turns"]["history"] == (network != "dag-erc")
    for document in ("report.html", "model/README.md"):
        assert NAMES[network] in (RUN / document).read_text()
    shutil.copytree(RUN / "model", "moved")
    shutil.rmtree(RUN)
    write_csv(Path("new.csv"), [row for row in chats() if row["split"] == "test"])
    command("predict", "moved", "new.csv", "-o", "out.jsonl", "--explain")
    assert_same_predictions(json_lines(Path("out.jsonl")), expected)


@pytest.mark.parametrize("network", ["cosmic", "todkat"])
def test_a_network_over_commonsense_runs_from_text_and_predicts(command, classic, network):
    def run(rows, *more):
        write_csv(Path("chats.csv"), rows)
        command("run", network, *classic[1:], f"model.name={MINILM}", *llm, *more)
        return json_lines(RUN / "predictions.jsonl")

    # A turn with no label is context, and needs its commonsense too.
    rows = [row | {"label": ""} if n % 7 == 3 else row for n, row in enumerate(chats())]
    server = ChatServer()
    with server.running() as llm:
        expected = run(rows)
        assert len(server.prompts) == len({row["text"] for row in rows})
        assert not any("Ann" in prompt for prompt in server.prompts)
        assert read_json(RUN / "metrics.json")["test"]["accuracy"] > 0.8
        assert NAMES[network] in (RUN / "report.html").read_text()

        shutil.copytree(RUN / "model", "moved")
        shutil.rmtree("cache")
        test = [row | {"speaker": row["speaker"][::-1]} for row in rows if row["split"] == "test"]
        write_csv(Path("new.csv"), test)
        command("predict", "moved", "new.csv", "-o", "out.jsonl", "--explain", llm[-1])
        found = [
            row
            for row, given in zip(json_lines(Path("out.jsonl")), test, strict=True)
            if given["label"]
        ]
        assert probabilities(found) == pytest.approx(probabilities(expected), abs=1e-4)
        assert len(found[0]["explanation"]["knowledge"]["commonsense"]) == 5
        command("predict", "moved", "new.csv", "-o", "bare.jsonl", "knowledge.commonsense=false")
        assert probabilities(json_lines(Path("bare.jsonl")))[:3] != probabilities(found)[:3]

        shutil.rmtree(RUN)
        assert probabilities(run(with_wrong_test_labels(rows))) == probabilities(expected)


def test_a_line_whose_commonsense_failed_does_not_fail_later_turns(command, classic):
    turns = [("A", "Odd one"), ("B", "Odd two"), ("A", "Item 1 is fine")]
    server = ChatServer(lambda body, _: completion("no") if "Odd" in prompt_of(body) else None)
    with server.running() as llm:
        command("train", "todkat", *classic[1:], *llm, "train.epochs=2", "knowledge.retries=0")
        with EmotionRecognizer.from_pretrained(RUN, dict([llm[-1].split("=")])) as recognizer:
            talks = [Dialogue("", tuple(starmap(Turn, turns[:count]))) for count in (1, 2, 3)]
            rows = [
                recognizer.predictor.batch(lambda _: None)([Passage(talk, [last])])[1][0]
                for last, talk in enumerate(talks)
            ]
    assert [row.knowledge_missing for row in rows] == [True, True, False]


def test_fine_tuning_changes_the_features_which_seeds_and_networks_share(command, classic):
    command("features", *classic)
    frozen = (RUN / "features" / "test.safetensors").read_bytes()
    tuned = [*classic, "train.epochs=2", "classic.encoder.epochs=8"]
    tuned += ["classic.encoder.learning_rate=0.01", "classic.encoder.utterances_per_step=8"]
    assert "dev score 100.00" in command("features", *tuned).err
    assert (RUN / "features" / "test.safetensors").read_bytes() != frozen
    command("train", *tuned)
    another = command("train", *tuned, "seed=1", "classic.network=dialogue-rnn")
    assert stages_run(another) == ["train"]
    write_csv(Path("chats.csv"), chats()[:-1])
    assert stages_run(command("features", *tuned)) == [
        "prepare",
        "knowledge",
        "teacher",
        "features",
    ]


def test_test_labels_reach_no_weight(command, classic):
    def weights():
        command("train", *classic, "classic.encoder.epochs=1", "train.epochs=2")
        found = [path.read_bytes() for path in sorted((RUN / "model").rglob("*.safetensors"))]
        shutil.rmtree(RUN)
        return found

    before = weights()
    write_csv(Path("chats.csv"), with_wrong_test_labels(chats()))
    assert weights() == before and len(before) == 2


def test_hcl_gives_growing_buckets_and_soft_targets(command, classic, monkeypatch):
    peaks, original = [], TrainingPlan.weighted_targets

    def noted(plan, step):
        peaks.append(plan.targets[step].trace())
        return original(plan, step)

    monkeypatch.setattr(TrainingPlan, "weighted_targets", noted)
    command("train", *classic, "train.epochs=3", "curriculum.decay_steps=2")
    first, second, _ = read_json(RUN / "training.json")["epochs"]
    assert first["utterances"] < second["utterances"]
    assert peaks[0] < peaks[2] and peaks[first["step"]] < peaks[first["step"] - 1] < peaks[-1] == 3


def test_an_interrupted_run_ends_with_the_same_weights(command, classic, dag_run, monkeypatch):
    on_save = Monitor.on_save

    def interrupt(monitor, args, state, control, **_):
        on_save(monitor, args, state, control)
        if state.global_step == 9:
            raise OSError("interrupted")

    monkeypatch.setattr(Monitor, "on_save", interrupt)
    command("train", *classic, "train.checkpoint_seconds=0", code=2)
    assert "resuming after step 9" in command("train", *classic).err
    ours, whole = (run / "model" / "network.safetensors" for run in (RUN, dag_run))
    assert ours.read_bytes() == whole.read_bytes()


def test_live_and_served_turns_equal_those_of_a_batch(dag_run):
    words = list(WORDS.values())
    turns = [("AB"[n % 2], f"Item {n} is {words[n % 3]}") for n in range(BLOCK + 3)]
    with EmotionRecognizer.from_pretrained(dag_run) as recognizer:
        [expected], conversation = recognizer.predict([turns]), recognizer.conversation()
        assert_same_predictions([conversation.add(*turn) for turn in turns], expected)
        batcher = Batcher(recognizer, 1)
        client = TestClient(make_app(batcher, ""), base_url="http://localhost")
        reply = client.post("/predict", json={"dialogues": [turns], "last": 5})
        batcher.close()
    assert_same_predictions(reply.json()["predictions"][0], expected[-5:])


@pytest.mark.parametrize("in_python", [False, True])
def test_a_long_utterance_is_read_to_its_end_and_text_stays_text(in_python):
    encoder = UtteranceEncoder(MINILM, exact=True)
    if in_python:  # as BERTweet's is, with no tokenizer.json
        encoder.tokenizer = ByT5Tokenizer()
    tokenizer = encoder.tokenizer
    one, other = encoder.features(["so " * 700 + ending for ending in ("glad", "sad")])
    assert not torch.allclose(one, other, atol=1e-4)
    usual = tokenizer("Good day")["input_ids"]
    (_, plain), (_, tricky) = encoder.pieces(["Good day", "a [SEP] </s> b"])
    assert plain == usual and tricky.count(usual[-1]) == 1


def test_a_small_dataset_gets_enough_steps_by_default(command):
    command(
        "run", "classic", f"data.path={write_csv(Path('c.csv'), chats())}", f"model.name={MINILM}"
    )
    assert read_json(Path("runs/classic/metrics.json"))["test"]["accuracy"] > 0.8


def test_either_family_can_teach_the_other(command, classic, quick, dag_run, plain_run):
    command("run", *classic, f"teacher.run={plain_run}", "train.epochs=2")
    assert read_json(RUN / "training.json")["teacher"]
    command("run", *quick, f"teacher.run={dag_run}")  # in the same folder
    assert read_json(RUN / "model" / "prc_emo.json")["family"] == "language"


def test_what_does_not_apply_is_refused(command, classic, quick, dag_run, monkeypatch):
    def error(*arguments):
        return command(*arguments, code=2).err

    assert "recipe `classic`" in error("run", "meld", "classic.network=dag-erc")
    assert "recipe `cosmic`" in error("run", *classic, "classic.network=cosmic")
    assert "no other knowledge" in error("run", "todkat", "knowledge.profiles=true")
    assert "Its own is features" in error("prompts", *classic)
    assert "Its own is prompts" in error("features", *quick)
    assert "no adapter export" in error("export", dag_run)
    assert "cannot be set" in error("predict", dag_run, "chats.csv", "scoring.backend=vllm")
    shutil.copytree(dag_run / "model", "part", ignore=shutil.ignore_patterns("encoder"))
    assert "lacks encoder/" in error("predict", "part", "chats.csv")
    assert not RUN.exists()
    monkeypatch.setenv("LOCAL_RANK", "0")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert "one process" in error("run", *classic)
