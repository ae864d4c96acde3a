"""Compares phenosql with PostgreSQL and DuckDB on random queries. See docs/development.md.

python tests/differential/compare.py --postgres SOCKET_FOLDER --seed 1000 --queries 20000
"""

import argparse
import random
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import tables
from engines import DuckDb, Phenosql, Postgres, Refusal, Rows, agree
from grammar import Generator

QUERIES_A_SEED = 50


@dataclass
class Report:
    counts: Counter[str] = field(default_factory=Counter)
    # By the start of the message, with an example of each.
    refusals: dict[str, list[str]] = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)

    def add(self, place: str, query: str, expected: Rows | None, outcomes: dict[str, Rows | Refusal]) -> None:
        """With no rows `expected`, the query must be refused."""
        refused = {way: outcome.message for way, outcome in outcomes.items() if isinstance(outcome, Refusal)}
        answered = {way: outcome for way, outcome in outcomes.items() if not isinstance(outcome, Refusal)}
        wrong = {way: rows for way, rows in answered.items() if expected is None or not agree(rows, expected)}
        if wrong:
            self.faults.append(
                f"{place}, {list(wrong)}\n{query}\nexpected {expected}\nbut got  {next(iter(wrong.values()))}"
            )
        if expected is None:
            self.counts["both peers refuse"] += 1
            return
        self.counts["the peers agree"] += 1
        self.counts["of those, refused in some form"] += bool(refused)
        self.counts["of those, refused in every form"] += not answered
        for message in set(refused.values()):
            self.refusals.setdefault(message[:60], []).append(f"{place}, {list(refused)}: {message}\n{query}")


def compare(socket_folder: str, first_seed: int, queries: int) -> Report:
    report = Report()
    for seed in range(first_seed, first_seed + queries // QUERIES_A_SEED):
        rng = random.Random(seed)
        setup = tables.statements(rng)
        with tempfile.TemporaryDirectory() as folder:
            peers = (Postgres(socket_folder, setup), DuckDb(setup))
            ours = Phenosql(setup, Path(folder))
            for number in range(QUERIES_A_SEED):
                query = Generator(rng).query()
                match [peer.run(query) for peer in peers]:
                    case [Refusal(is_of_query=True), Refusal(is_of_query=True)]:
                        expected = None
                    case [list(first), list(second)] if agree(first, second):
                        expected = first
                    case _:
                        report.counts["the peers differ"] += 1
                        continue
                report.add(f"seed {seed}, query {number}", query, expected, dict(ours.run(query)))
            peers[0].connection.close()
    return report


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgres", required=True, help="the folder of the server's socket")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--queries", type=int, default=1000)
    options = parser.parse_args()
    report = compare(options.postgres, options.seed, options.queries)
    for examples in sorted(report.refusals.values(), key=len, reverse=True):
        print(f"REFUSED {len(examples)} times, as at {min(examples, key=len)}\n")
    for fault in sorted(report.faults, key=len):
        print(f"WRONG at {fault}\n")
    print(f"{dict(report.counts)}, wrong: {len(report.faults)}")
    return 1 if report.faults else 0


if __name__ == "__main__":
    sys.exit(main())
