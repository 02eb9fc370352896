"""Compiles one header alone, with the flags of the nearest source file: `compile_header.py BUILD-FOLDER HEADER`."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path


def main(build: Path, header: Path) -> int:
    def nearness(entry: dict[str, str]) -> tuple[int, int, bool]:
        source = (build / entry["file"]).resolve()
        shared = Path(os.path.commonpath([source, header]))
        return len(shared.parts), -len(source.parts), source.stem == header.stem

    nearest = max(json.loads((build / "compile_commands.json").read_text()), key=nearness)
    command = shlex.split(nearest["command"])
    compiler = command[: command.index("-MD")]  # What follows names that source's own files.
    text = 2 * f'#include "{header}"\n'
    check = [*compiler, "-fsyntax-only", "-x", "c", "-"]
    return subprocess.run(check, input=text, text=True, cwd=build, check=False).returncode


if __name__ == "__main__":
    sys.exit(main(*(Path(argument).resolve() for argument in sys.argv[1:])))
