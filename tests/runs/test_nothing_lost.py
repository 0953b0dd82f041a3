"""No command destroys a finished model or a user's file."""

import json
import os
import shutil
import stat
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from safetensors.torch import load_file

from prc_emo.core.errors import UserError
from prc_emo.core.storage import digests
from prc_emo.recipes.files import load_recipe
from prc_emo.runs import runner
from support import ChatServer, chats, json_lines, stages_run, write_csv

pytestmark = pytest.mark.usefixtures("no_figures")
RUN = Path("run")
ADAPTER = "adapter_model.safetensors"


def contents(folder):
    return digests(Path(folder), ["."])


def other_chats(path, word="Thing", split="train"):
    rows = chats()
    for row in rows:
        if row["split"] == split:
            row["text"] = row["text"].replace("Item", word)
    return write_csv(Path(path).absolute(), rows)


@pytest.fixture
def finished(plain_run):
    """A copy of a finished run, which is the test's own."""
    return shutil.copytree(plain_run, RUN)


def test_a_replaced_model_is_kept_whole_with_its_recipe_and_scores(command, finished):
    (RUN / "model" / "notes.txt").write_text("mine")
    (RUN / "model" / "README.md").write_text("my card")
    before = contents(RUN)
    said = command("run", RUN, f"data.path={other_chats('b.csv')}", "train.epochs=1").err
    kept = contents(RUN / "earlier" / "1")
    assert str(RUN / "earlier" / "1") in said and kept.items() <= before.items()
    wanted = {"recipe.yaml", "metrics.json", "training.json", "report.html", "predictions.jsonl"}
    assert kept.keys() >= wanted | {name for name in before if name.startswith("model/")}
    command("predict", RUN / "earlier" / "1", "b.csv")


def test_an_edited_card_stays_until_new_scores_replace_it_and_is_then_kept(command, finished):
    (RUN / "model" / "README.md").write_text("my card")
    assert stages_run(command("run", RUN)) == []
    command("evaluate", RUN, "--again")
    (RUN / "data" / "mine.txt").write_text("mine")
    command("prepare", RUN, "--again")
    assert sorted(f.read_text() for f in RUN.glob("earlier/*/*/*")) == ["mine", "my card"]


@pytest.mark.parametrize("change", ["data.path=b.csv", "seed=1", "prompt.window=1"])
def test_evaluate_refuses_what_needs_another_model_and_touches_nothing(command, finished, change):
    other_chats("b.csv")
    before = contents(RUN)
    assert "never replaces a model" in command("evaluate", RUN / "recipe.yaml", change, code=2).err
    assert contents(RUN) == before


def test_evaluate_scores_the_same_model_on_a_new_test_split(command, finished):
    before = contents(RUN)[f"model/{ADAPTER}"]
    ran = stages_run(command("evaluate", RUN, f"data.path={other_chats('b.csv', split='test')}"))
    assert "train" not in ran and contents(RUN)[f"model/{ADAPTER}"] == before
    assert json_lines(RUN / "predictions.jsonl")[0]["text"].startswith("Thing")


def test_a_copied_run_writes_to_itself(command, finished, plain_run):
    before = contents(plain_run)
    command("run", RUN / "recipe.yaml", "train.epochs=1")
    assert contents(plain_run) == before and contents(RUN / "model") != contents(
        plain_run / "model"
    )


def test_no_command_writes_over_its_input(command, finished, quick):
    Path("own").mkdir()
    for split in ("train", "test"):
        write_csv(Path(f"own/{split}.csv"), [row for row in chats() if row["split"] == split])
    command("convert", "own/train.csv", "-o", "train.jsonl")
    Path("rows").mkdir()
    Path("train.jsonl").rename("rows/train.jsonl")
    Path("link.csv").symlink_to("own/test.csv")
    before = contents(".")
    with ChatServer().running() as llm:
        for arguments in (
            ("predict", RUN, "own", "-o", "own/test.csv"),
            ("predict", RUN, "own", "-o", "link.csv"),
            ("convert", "rows", "-o", "rows/train.jsonl"),
            ("export-knowledge", RUN, *llm, "-o", "run/data/train.jsonl"),
        ):
            assert "the input" in command(*arguments, code=2).err
    assert contents(".") == before


def test_training_continues_from_a_model(command, quick, plain_run):
    gentle = [*quick, f"model.name={plain_run}", "train.learning_rate=1e-7", "train.epochs=1"]
    assert "train.lora_rank=4" in command("run", *gentle, "train.lora_rank=8", code=2).err
    command("run", *gentle)
    ours, theirs = (load_file(run / "model" / ADAPTER) for run in (RUN, plain_run))
    assert all((ours[name] - theirs[name]).abs().max() < 1e-4 for name in theirs)
    ours, theirs = (json.loads((r / "model/prc_emo.json").read_text()) for r in (RUN, plain_run))
    assert ours["base_model"] == theirs["base_model"]


def test_a_model_is_not_continued_if_it_has_learnt_the_new_test_set(command, quick, plain_run):
    swap = {"train": "test", "test": "train", "dev": "dev"}
    write_csv(Path("chats.csv"), [row | {"split": swap[row["split"]]} for row in chats()])
    assert "would leak" in command("run", *quick, f"model.name={plain_run}", code=2).err


def test_damaged_records_vectors_and_checkpoints_are_recomputed(command, quick, monkeypatch):
    from prc_emo.training.monitor import Monitor

    def interrupt(self, *arguments, **options):
        on_save(self, *arguments, **options)
        raise UserError("stopped")

    recipe, on_save = [*quick, "retrieval.k=1", "train.checkpoint_seconds=0"], Monitor.on_save
    with monkeypatch.context() as patch:
        patch.setattr(Monitor, "on_save", interrupt)
        command("run", *recipe, code=2)
    damaged = [RUN / ".stages" / "bank.json", *Path("cache/vectors").iterdir()]
    for file in (*damaged, *RUN.glob(".stages/train-*/.checkpoints/*/optimizer.pt")):
        os.truncate(file, 20)
    outcome = command("train", *recipe)
    assert stages_run(outcome) == ["bank", "train"] and "is damaged" in outcome.err


def test_a_folder_with_only_a_file_browsers_litter_counts_as_empty(command, quick, plain_run):
    for folder in (RUN, Path("exported")):
        folder.mkdir()
        (folder / ".DS_Store").touch()
    killed = Path(".prc-emo.99999999.exported")
    killed.mkdir()
    command("prepare", *quick)
    command("export", plain_run, "-o", "exported")
    assert not killed.exists() and Path("exported", ADAPTER).exists()


def test_modes_are_those_of_the_neighbours_or_of_the_file_replaced(command, plain_run):
    def mode(path):
        return stat.S_IMODE(Path(path).stat().st_mode)

    assert mode(plain_run / "model" / ADAPTER) == mode(plain_run / "model" / "prc_emo.json")
    Path("out.csv").touch(0o640)
    command("predict", plain_run, plain_run / "data" / "test.jsonl", "-o", "out.csv")
    assert mode("out.csv") == 0o640


def test_no_sequence_of_commands_loses_a_model_or_a_users_file(quick, tmp_path):
    name, *base = [*quick, "train.epochs=1", "curriculum.enabled=false", "data.limit=2"]

    class Runs(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.home = Path(tempfile.mkdtemp(dir=tmp_path))
            self.data, self.folders = other_chats(self.home / "chats.csv"), [self.home / "0"]
            self.precious, self.count = {self.folders[0]: []}, 0
            runner.run(load_recipe(name, [*base, f"data.path={self.data}", f"output={self.here}"]))
            self.remember()

        @property
        def here(self):
            return self.folders[-1]

        def remember(self):
            """A model counts as kept only with its recipe and its record beside it."""
            files = contents(self.here)
            names = [f"model/{ADAPTER}", "model/prc_emo.json", "training.json"]
            seed = load_recipe(str(self.here)).seed
            assert seed == json.loads((self.here / "training.json").read_text())["seed"]
            self.precious[self.here].append({name: files[name] for name in names})

        @rule(
            seed=st.integers(0, 2), target_stage=st.sampled_from(["prompts", "train", "evaluate"])
        )
        def run(self, seed, target_stage):
            runner.run(load_recipe(str(self.here / "recipe.yaml"), [f"seed={seed}"]), target_stage)
            self.remember()

        @rule(changes=st.sampled_from([[], ["seed=9"], ["data.limit=3"]]))
        def evaluate(self, changes):
            before = contents(self.here)[f"model/{ADAPTER}"]
            try:
                runner.run(load_recipe(str(self.here), changes), again=True, keep_model=True)
            except UserError as error:
                assert "never replaces" in str(error)
            assert contents(self.here)[f"model/{ADAPTER}"] == before

        @rule(word=st.sampled_from(["Box", "Cup"]), split=st.sampled_from(["train", "test"]))
        def change_the_data(self, word, split):
            other_chats(self.data, word, split)

        @rule(file=st.sampled_from(["model/README.md", "model/a.txt", "data/b.txt", "report.html"]))
        def write_a_file(self, file):
            self.count += 1
            was = contents(self.here).get(file)
            (self.here / file).write_text(f"note {self.count}")
            kept = [group for group in self.precious[self.here] if group != {file: was}]
            self.precious[self.here] = [*kept, {file: contents(self.here)[file]}]

        @precondition(lambda self: len(self.folders) < 3)
        @rule(move=st.booleans())
        def copy_or_move(self, move):
            self.count += 1
            old, new = self.here, self.home / str(self.count)
            self.precious[new] = list(self.precious[old])
            (shutil.move if move else shutil.copytree)(old, new)
            if move:
                del self.precious[self.folders.pop()]
            self.folders.append(new)

        @invariant()
        def all_is_still_there(self):
            assert {f for f in self.home.iterdir() if f.is_dir()} == set(self.folders)
            for folder, groups in self.precious.items():
                places = [contents(place) for place in (folder, *folder.glob("earlier/*"))]
                for group in groups:
                    assert any(group.items() <= place.items() for place in places), group

    run_state_machine_as_test(Runs, settings=settings(max_examples=5, stateful_step_count=12))
