"""Runs phenosql as a user would, and times it or a peer."""

import json
import math
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")
Rows = list[dict[str, Any]]
RELEASE = Path(__file__).parent.parent / "target/release"


def fastest(work: Callable[[], T], runs: int) -> tuple[float, T]:
    best = math.inf
    for _ in range(runs):
        start = time.perf_counter()
        answer = work()
        best = min(best, time.perf_counter() - start)
    return best, answer


@dataclass
class Run:
    rows: Rows
    seconds: float
    peak_gb: float


def phenosql(folder: Path, sql: str, *options: str, runs: int = 1) -> Run:
    """The whole process, at its fastest. The rows are those of the last result."""
    with tempfile.NamedTemporaryFile("r") as peak:
        # A child of this process would inherit its peak, so GNU time stands between.
        command = ["/usr/bin/time", "-f", "%M", "-o", peak.name, str(RELEASE / "phenosql"), "--quiet", *options]
        command += ["--format", "json", "-c", sql]
        seconds, printed = fastest(lambda: subprocess.check_output(command, cwd=folder, text=True), runs)
        return Run(json.loads(printed.splitlines()[-1]) if printed else [], seconds, int(peak.read()) / 2**20)


def require(agrees: bool, answers: str) -> str:
    if not agrees:
        raise SystemExit(f"the answers differ: {answers}")
    return answers
