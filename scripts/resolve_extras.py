"""Fail unless each extra, and all of them together, can be installed on Linux. Nothing is."""

import subprocess
import sys
import tomllib
from pathlib import Path

# The platform of vLLM's wheels.
RESOLVE = ["-m", "uv", "pip", "compile", "--python-platform", "x86_64-manylinux_2_35"]


def main(project: Path) -> int:
    extras = tomllib.loads(project.read_text())["project"]["optional-dependencies"]
    failures = 0
    for choice in [*(f"--extra={name}" for name in extras), "--all-extras"]:
        command = [sys.executable, *RESOLVE, "--system-certs", str(project), choice]
        done = subprocess.run(command, capture_output=True, text=True)
        print(f"{choice}: {done.stderr if done.returncode else 'resolves'}")
        failures += bool(done.returncode)
    return failures


if __name__ == "__main__":
    sys.exit(
        main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[1] / "pyproject.toml")
    )
