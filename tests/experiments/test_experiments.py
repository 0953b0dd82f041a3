import json
from collections import Counter
from pathlib import Path
from statistics import fmean, stdev

import pytest
from transformers import AutoTokenizer

from prc_emo.core.storage import bundled
from prc_emo.experiments.runner import worker_environments
from prc_emo.prompting.stage import load_prompts
from support import ChatServer, read_csv, save_tiny_model, stages_run

pytestmark = pytest.mark.usefixtures("no_figures")
BUNDLED = sorted(path.stem for path in (bundled("configs") / "experiments").glob("*.yaml"))
MINE = """
title: Mine & more
recipes: {Chats: cpu}
seeds: [1, 2]
published_in: A paper
variants:
  full: {published: {Chats: 70.44}}
  =no_curriculum: {settings: {curriculum.enabled: false}}
  theirs: {published: {Chats: 69.15}, published_only: true}
"""


@pytest.fixture(scope="module")
def shared_cache(tmp_path_factory):
    return str(tmp_path_factory.mktemp("cache"))


@pytest.mark.parametrize("name", BUNDLED)
def test_each_bundled_experiment_runs_to_its_table(
    command, public_data, tiny_model, shared_cache, monkeypatch, name
):
    monkeypatch.setenv("PRC_EMO_CACHE", shared_cache)
    small = [f"data.path={public_data}", "data.limit=1", "retrieval.sources=train,starter"]
    small += ["model.quantization=null", "output=out"]
    if name == "prc-emo-base-model":
        # Folders under the models' own names, so that the experiment still chooses between them.
        tokenizer = AutoTokenizer.from_pretrained(tiny_model)
        for folder, kind in {"Qwen/Qwen3-8B": "qwen3", "Qwen/Qwen2.5-7B-Instruct": "qwen2"}.items():
            tokenizer.save_pretrained(save_tiny_model(folder, kind, len(tokenizer)))
    else:
        small += [f"model.name={tiny_model}"]
    small += ["train.epochs=2", "train.utterances_per_step=100", "train.report_to=none"]
    if name.startswith("hcl-"):
        small += ["classic.encoder.epochs=0", "classic.width=4", "data.limit=2"]
    else:
        small += ["train.lora_rank=2", "prompt.window=1", "prompt.stride=1"]
    # Both datasets have the same variants, so one is run and the other only planned.
    only = {"prc-emo-base-model": [], "hcl-ablation": ["--only", "EmoryNLP"]}
    corners = ("MELD", "buckets=2, k=0.5, b=0.2", "buckets=4, k=1, b=0.4")
    only["curriculum-search"] = [f"--only={choice}" for choice in corners]
    with ChatServer().running() as llm:
        arguments = ("experiment", name, *small, *llm[1:], "--seed", 1)
        assert "runs in" in command(*arguments, "--dry-run").out
        table = command(*arguments, *only.get(name, ["--only", "MELD"])).out
    [rows] = map(read_csv, Path("out").glob("*.csv"))
    assert len(rows) >= 2 and all(row["measured_mean"] or row["published"] for row in rows)
    assert all(row["variant"] in table for row in rows) and "data.limit=" in table
    assert ("Published, and not measured here" in table) == any(row["published"] for row in rows)
    if name.startswith("hcl-"):
        records = [json.loads(path.read_text()) for path in Path("out").rglob("training.json")]
        assert len({record["epochs"][-1]["step"] for record in records}) == 1
    if name == "prc-emo-base-model":
        trained = {
            path.parts[1:3]: Path(json.loads(path.read_text())["base_model"]["name"]).name
            for path in Path("out").rglob("prc_emo.json")
        }
        assert trained == {
            ("meld", "prc-emo"): "Qwen3-8B",
            ("meld", "the-other-base-model"): "Qwen2.5-7B-Instruct",
            ("iemocap", "prc-emo"): "Qwen2.5-7B-Instruct",
            ("iemocap", "the-other-base-model"): "Qwen3-8B",
        }


def test_the_table_shares_stages_resumes_and_marks_published_figures(command, quick):
    Path("mine.yaml").write_text(MINE)
    arguments = ("experiment", "mine.yaml", *quick[1:], "output=out")
    listed = command(*arguments, "--dry-run").out
    assert not Path("out").exists() and "4 runs" in listed and "curriculum from 2" in listed
    first, outcome = command(*arguments, "--seed", 1), command(*arguments)
    executed = Counter(stages_run(first) + stages_run(outcome))
    assert executed["prompts"] == 1
    assert ", ".join(f"{stage} {count}" for stage, count in executed.items()) in listed
    assert stages_run(outcome) == ["train", "evaluate"] * 2
    scores = [
        100 * json.loads(path.read_text())["test"]["weighted_f1"]
        for path in Path("out/chats/full").glob("seed-*/metrics.json")
    ]
    assert f"{fmean(scores):.2f} ± {stdev(scores):.2f}" in outcome.out
    full, plain, theirs = read_csv(Path("out/results.csv"))
    gap = float(plain["measured_mean"]) - float(full["measured_mean"])
    assert float(plain["difference_value"]) == pytest.approx(gap, abs=1e-3)
    assert (theirs["measured_mean"], theirs["published"]) == ("", "69.15")
    assert plain["variant"] == "'=no_curriculum"
    latex = Path("out/results.tex").read_text()
    assert r"=no\_curriculum" in latex and r"Mine \& more" in latex and r"$\pm$" in latex


def test_a_baseline_starts_a_new_comparison(command, quick):
    variants = {
        "first": {"settings": {"train.learning_rate": 1e-6}},
        "again": {"baseline": True, "settings": {"train.learning_rate": 0.0002}},
        "last": {"settings": {"train.learning_rate": 0.003}},
    }
    design = {"title": "t", "recipes": {"Chats": "cpu"}, "variants": variants}
    Path("mine.yaml").write_text(json.dumps(design))
    settings = [setting for setting in quick[1:] if "learning_rate" not in setting]
    command("experiment", "mine.yaml", *settings, "train.epochs=5", "output=out", "--seed", 1)
    rows = read_csv(Path("out/results.csv"))
    first, again, last = (float(row["measured_mean"]) for row in rows)
    assert len({first, again, last}) == 3 and rows[1]["difference_value"] == ""
    assert float(rows[2]["difference_value"]) == pytest.approx(last - again, abs=1e-3)


def test_a_search_side_by_side_never_scores_test(command, quick):
    Path("mine.yaml").write_text(
        "title: t\nrecipes: {Chats: cpu}\nseeds: [1]\nsearch: {curriculum.buckets: [1, 2]}"
    )
    table = command("experiment", "mine.yaml", *quick[1:], "output=out", "--jobs", 2).out
    best = max(read_csv(Path("out/results.csv")), key=lambda row: float(row["measured_mean"]))
    assert f"Best on Chats dev: {best['variant']}" in table
    assert len(list(Path("out").rglob("log.txt"))) == 2 and not list(
        Path("out").rglob("predictions*")
    )


def test_a_fault_in_any_variant_is_found_before_the_first_run(command, quick):
    Path("mine.yaml").write_text(MINE.replace("curriculum.enabled", "curriculum.enable"))
    assert "curriculum.enabled" in command("experiment", "mine.yaml", *quick[1:], code=2).err
    assert not Path("run").exists()


def test_each_gpu_gets_a_worker():
    workers = worker_environments(["2", "5"], None, 8)
    assert workers == [{"OMP_NUM_THREADS": "4", "CUDA_VISIBLE_DEVICES": gpu} for gpu in "25"]


@pytest.mark.parametrize("order", ["shared", "paper"])
def test_each_switch_changes_exactly_its_own_part(command, quick, tiny_model, order):
    decode = AutoTokenizer.from_pretrained(tiny_model).decode
    switches = {
        "knowledge.profiles=false": ("(About",),
        "knowledge.explicit=false": ("Expressed:",),
        "knowledge.implicit=false": ("Underneath:",),
        "knowledge.enabled=false": ("(About", "Expressed:", "Underneath:"),
        "retrieval.k=0": ("Similar lines:", '"Item'),
        "curriculum.enabled=false": (),
    }

    def outputs(*changes):
        settings = [
            *quick,
            *llm,
            "retrieval.k=3",
            f"prompt.order={order}",
            "data.limit=4",
            *changes,
        ]
        command("prompts", *settings)
        command("curriculum", *settings)
        prompts = [decode(prompt.tolist()) for prompt in load_prompts(Path("run"), "train")]
        buckets = [row["bucket"] for row in read_csv(Path("run/curriculum.csv"))]
        return "\n".join(prompts).splitlines(), buckets

    with ChatServer().running() as llm:
        lines, buckets = outputs()
        assert set(buckets) == {"1", "2"}
        for switch, starts in switches.items():
            assert all(any(line.startswith(start) for line in lines) for start in starts)
            expected = [line for line in lines if not line.startswith(starts)]
            assert outputs(switch) == (expected, buckets if starts else ["1"] * 4), switch
