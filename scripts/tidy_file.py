"""Runs clang-tidy on one source file: `tidy_file.py BUILD-FOLDER SOURCE`.

A pass is remembered under a hash of all that the verdict depends on: clang-tidy, its settings, the compile command and
every file that the source includes. So only what has changed is analysed again."""

import hashlib
import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

TIDY = ["clang-tidy-14", "--quiet", "--extra-arg=-Wno-unknown-warning-option"]
SETTINGS = Path(__file__).parent.parent / ".clang-tidy"
PASSES = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "quantd-ci" / "tidy"


def compilers(build: Path, source: Path) -> list[list[str]]:
    """The commands that compile the source, less the names of their files."""
    entries = json.loads((build / "compile_commands.json").read_text())
    commands = [
        shlex.split(entry["command"]) for entry in entries if Path(os.path.normpath(build / entry["file"])) == source
    ]
    return [command[: command.index("-MD")] for command in commands]


def fingerprint(build: Path, source: Path) -> str | None:
    """None if the source's includes cannot be listed."""
    commands, program = compilers(build, source), shutil.which(TIDY[0])
    if not commands or not program:
        return None
    digest = hashlib.sha256(repr((TIDY, Path(program).stat().st_mtime_ns, SETTINGS.read_text(), commands)).encode())
    for command in commands:
        listing = [*command, "-M", os.path.relpath(source, build)]
        rule = subprocess.run(listing, cwd=build, capture_output=True, text=True, check=False)
        if rule.returncode != 0:
            return None
        for name in shlex.split(rule.stdout.replace("\\\n", ""))[1:]:
            digest.update(name.encode() + (build / name).read_bytes())
    return digest.hexdigest()


def main(build: Path, source: Path) -> int:
    key = fingerprint(build, source)
    if key and (PASSES / key).exists():
        return 0
    status = subprocess.run([*TIDY, "-p", build, source], check=False).returncode
    if key and status == 0:
        PASSES.mkdir(parents=True, exist_ok=True)
        (PASSES / key).touch()
    return status


if __name__ == "__main__":
    sys.exit(main(*(Path(argument).resolve() for argument in sys.argv[1:])))
