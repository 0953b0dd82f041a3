import re
import subprocess
import sys

import pytest


def test_help_starts_with_the_four_everyday_commands(command):
    listed = re.findall(r"(?m)^  ([a-z-]+) ", command("--help").out.partition("Start here")[2])
    assert listed[:5] == ["init", "run", "predict", "serve", "suggest"] and "make-bank" in listed


@pytest.mark.parametrize(("module", "slow"), [("cli", "pydantic"), ("runs.runner", "torch")])
def test_help_and_a_finished_run_wait_for_no_slow_import(module, slow):
    program = f"import sys, prc_emo.{module}; sys.exit('{slow}' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
