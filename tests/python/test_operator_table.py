"""The table of operators in the docs follows the registry."""

import subprocess
import sys

from support import QUANTD, ROOT


def test_the_table_is_current():
    made = subprocess.run(
        [sys.executable, ROOT / "scripts/operator_table.py", QUANTD], capture_output=True, text=True, check=True
    )
    advice = "docs/operators.md is stale: run `python scripts/operator_table.py build/quantd > docs/operators.md`"
    assert (ROOT / "docs/operators.md").read_text() == made.stdout, advice
