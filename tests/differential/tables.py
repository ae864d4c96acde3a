"""Three small tables with the same columns, whose values sit on the edges where engines go wrong."""

import random

NAMES = ("patients", "visits", "labs")

# Each column's type, and the values that it draws from. Any value can also be null.
COLUMNS: dict[str, tuple[str, list[str]]] = {
    "id": ("INTEGER", ["1", "2", "3", "4", "5"]),
    "n": ("SMALLINT", ["-3", "0", "1", "2", "7", "30", "234"]),
    "big": ("BIGINT", ["0", "1", "3", "-20", "4000000000"]),
    "code": ("VARCHAR", ["'I50'", "'I50.9'", "'I10'", "'E11'", "'e11'", "''", "'5%'"]),
    "flag": ("BOOLEAN", ["true", "false"]),
    "onset": ("DATE", ["'2020-01-31'", "'2020-02-29'", "'2020-03-01'", "'2021-03-01'", "'1950-06-15'", "'2020-03-08'"]),
    "ends": ("DATE", ["'2020-03-01'", "'2020-12-31'", "'9999-12-31'", "'1600-01-01'"]),
    "seen": (
        "TIMESTAMP",
        [
            "'2020-01-31 00:00:00'",
            "'2020-02-29 23:59:59.5'",
            "'2020-03-01 08:00:00'",
            "'2020-03-03 08:00:00'",
            "'2020-03-08 12:30:00'",
            "'1950-01-01 07:15:00'",
            "'2175-07-20 22:50:00'",
        ],
    ),
    "sent": (
        "TIMESTAMPTZ",
        [
            "'2020-03-01 03:00:00+00'",
            "'2020-02-29 23:30:00-05'",
            "'2020-07-01 01:00:00+02'",
            "'2020-03-08 07:30:00+00'",
        ],
    ),
    "lab": ("REAL", ["1.3", "1.2", "0.1", "6.5", "-2.25", "0", "100"]),
    "amount": ("DOUBLE PRECISION", ["1.3", "0.1", "0.5", "-7.75", "0", "1000000.5"]),
    "dose": ("DECIMAL(6,2)", ["6.46", "6.50", "1.30", "0.10", "-0.05", "0", "999.99"]),
}


def statements(rng: random.Random) -> list[str]:
    """What makes and fills the tables, in any of the engines."""
    definition = ", ".join(f"{name} {sql_type}" for name, (sql_type, _) in COLUMNS.items())

    def row() -> str:
        cells = ("NULL" if rng.random() < 0.15 else rng.choice(values) for _, values in COLUMNS.values())
        return f"({', '.join(cells)})"

    made = [f"CREATE TABLE {name} ({definition})" for name in NAMES]
    # Two inserts make two batches, which threads may take in either order.
    sizes = [(name, rng.randint(1, most)) for name, most in zip(NAMES, (3, 5, 8), strict=True)] * 2
    return made + [f"INSERT INTO {name} VALUES {', '.join(row() for _ in range(size))}" for name, size in sizes]
