import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parent.parent
FOLDERS = {
    "pipeline": "prc_emo",
    **{name: f"prc_emo/{name}" for name in ("configs", "prompts", "retrieval_bank")},
}


def test_the_wheel_holds_every_file(tmp_path):
    """A subpackage that pyproject.toml does not list still works in an editable install."""
    for name in FOLDERS:
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path)
    expected = {
        f"{package}/{path.relative_to(tmp_path / name)}"
        for name, package in FOLDERS.items()
        for path in (tmp_path / name).rglob("*.*")
    }
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation"]
    subprocess.run(build, check=True, capture_output=True)
    [wheel] = (tmp_path / "dist").glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if name.startswith("prc_emo/")} == expected
