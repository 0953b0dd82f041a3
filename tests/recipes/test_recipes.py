import subprocess
import sys
from pathlib import Path

import pytest

from prc_emo.core.errors import UserError
from prc_emo.core.storage import bundled
from prc_emo.recipes.files import load_recipe


@pytest.mark.parametrize("name", sorted(path.stem for path in bundled("configs").glob("*.yaml")))
def test_each_bundled_recipe_loads_and_has_its_own_folder(name):
    assert load_recipe(name).output == Path("runs", name).resolve()


def test_all_faults_are_reported_at_once_with_the_nearest_key():
    with pytest.raises(UserError) as raised:
        load_recipe("demo", ["train.epoch=2", "retrieval.k=-1", "buckets=3"])
    message = str(raised.value)
    assert 'train.epoch is not a setting. Did you mean "train.epochs"?' in message
    assert "retrieval.k: " in message and '"curriculum.buckets"' in message


def test_a_file_extends_another_and_its_paths_are_its_own(tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub" / "base.yaml").write_text("extends: cpu\noutput: out\ndata: {path: a.csv}")
    (tmp_path / "mine.yaml").write_text("extends: sub/base.yaml\ntrain:\n  learning_rate: 1e-3")
    recipe = load_recipe("mine.yaml", ["seed=3"])
    assert recipe.data.path == str(tmp_path / "sub" / "a.csv")
    assert (recipe.seed, recipe.train.learning_rate, recipe.retrieval.k) == (3, 0.001, 0)
    assert recipe.output == tmp_path / "runs" / "mine"


def test_labels_are_taken_as_written():
    Path("r.yaml").write_text("data:\n  labels: [No, 007, '${HOME}', none]")
    assert load_recipe("r.yaml").data.labels == ("no", "007", "${home}", "none")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("seed: 1\nseed: 2", "line 2.*seed is set twice"),
        ("data:\n\tpath: x", "line 2: not valid YAML"),
        ("extends: r.yaml", "extends itself"),
        ("extends: mled", 'Did you mean "meld"'),
        ("", "key: value"),
        ("knowledge: {backend: openai}", "needs knowledge.base_url"),
        ("curriculum: {wheel: {glad: hapy}}", 'Did you mean "happy"'),
        ("retrieval: {sources: [{pth: x}]}", "pth is not a setting"),
    ],
)
def test_a_bad_recipe_names_its_fault(text, cause):
    Path("r.yaml").write_text(text)
    with pytest.raises(UserError, match=cause):
        load_recipe("r.yaml")


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "prc_emo", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported and not imported & {"torch", "transformers", "numpy", "pydantic"}
