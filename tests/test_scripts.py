import json
import os
import subprocess
import sys
from pathlib import Path

SCRIPTS = Path(__file__).parent.parent / "scripts"


def test_the_gpu_check_passes_at_toy_size_with_every_contender_and_no_download():
    arguments = [sys.executable, SCRIPTS / "gpu_check.py", "--json", "out", "--only"]
    arguments += ["train", "reference", "trl", "train_paper", "trl_default"]
    arguments += ["predict", "generate", "forward"]
    alone = os.environ | {"CUDA_VISIBLE_DEVICES": "", "HF_HUB_OFFLINE": "1", "HF_HOME": "empty"}
    done = subprocess.run(arguments, env=alone, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    found = json.loads(Path("out").read_text())
    tokens = {name: row["tokens_an_utterance"] for name, row in found["contenders"].items()}
    assert tokens["train"] < tokens["train_paper"] < tokens["trl"] < tokens["reference"]
    assert len(found["ratios"]) == 6 and "total: " in done.stdout


def test_an_extra_that_cannot_be_installed_fails_the_resolver_check():
    project = (SCRIPTS.parent / "pyproject.toml").read_text()
    Path("pyproject.toml").write_text(project.replace("fastapi>=0.133", "fastapi>=0.140"))
    arguments = [sys.executable, SCRIPTS / "resolve_extras.py", "pyproject.toml"]
    done = subprocess.run(arguments, capture_output=True, text=True)
    assert done.returncode and "onnx: resolves" in done.stdout and "fastapi" in done.stdout
