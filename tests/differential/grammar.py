"""Random queries in the SQL of cohort studies, whose rows do not depend on the order in which an engine works.

In a template, `{type}` is an expression of that type, and `{Type}` a column or a constant.
Every relation has the columns of `tables.COLUMNS`, so any relation can stand wherever a table can.
"""

import random
import re

from tables import COLUMNS, NAMES

COLUMNS_OF = {
    "int": ["id", "id", "n", "big"],
    "real": ["lab"],
    "float": ["amount"],
    "decimal": ["dose"],
    "text": ["code"],
    "bool": ["flag"],
    "date": ["onset", "onset", "ends"],
    "timestamp": ["seen"],
    "zoned": ["sent"],
}

CONSTANTS = {
    "int": ["0", "1", "2", "3", "7", "30", "(-1)"],
    "real": ["CAST(1.3 AS REAL)"],
    "float": ["CAST(0.5 AS DOUBLE PRECISION)"],
    "decimal": ["1.3", "0.1", "6.5", "6.46", "0.25", "2.0"],
    "text": ["'I50'", "'E11'", "'I'"],
    "bool": ["true", "false"],
    "date": ["DATE '2020-03-01'", "DATE '2020-01-31'", "DATE '9999-12-31'"],
    "timestamp": ["TIMESTAMP '2020-03-01 08:00'", "TIMESTAMP '2020-03-01 00:00:00'", "TIMESTAMP '2500-01-01 00:00:00'"],
    "zoned": ["TIMESTAMPTZ '2020-03-01 04:30:00+00'", "TIMESTAMPTZ '2020-03-01 00:00:00-08'"],
    "interval": [
        f"INTERVAL '{length}'"
        for length in ("1 day", "24 hours", "48 hours", "36 hours", "30 days", "1 month", "1 year", "-90 minutes")
    ],
}

# Words that a template chooses among.
WORDS = {
    "op": ["=", "<>", "<", "<=", ">", ">="],
    "pm": ["+", "-"],
    "not": ["", "NOT"],
    "any": ["ANY", "ALL"],
    "field": ["YEAR", "MONTH", "DAY", "DOW", "DOY", "WEEK", "QUARTER", "HOUR", "MINUTE", "ISODOW"],
    "span_field": ["YEAR", "MONTH", "DAY", "HOUR", "MINUTE"],
    "unit": ["year", "quarter", "month", "week", "day", "hour"],
    "zone": ["America/New_York", "Asia/Kolkata", "UTC"],
    "side": ["", "LEFT", "LEFT", "RIGHT", "FULL"],
    "direction": ["", "DESC NULLS LAST", "NULLS FIRST", "DESC NULLS FIRST"],
    "extreme": ["min", "max"],
    "set": ["UNION", "UNION ALL", "EXCEPT", "EXCEPT ALL", "INTERSECT", "INTERSECT ALL"],
    "limit": ["LIMIT 1", "LIMIT 1", "LIMIT 3", "LIMIT 2 OFFSET 1", "OFFSET 2", "FETCH FIRST 2 ROWS ONLY"],
    "key": ["id", "id", "id", "code", "onset", "n", "seen", "dose", "lab"],
}

# `@` is the type that is being made.
FOR_ANY_TYPE = [
    "CASE WHEN {bool} THEN {@} ELSE {@} END",
    "CASE WHEN {bool} THEN {@} END",
    "coalesce({@}, {@})",
    "nullif({@}, {@})",
]

FOR_ORDERED_TYPES = ["greatest({@}, {@})", "least({@}, {@})"]

EXPRESSIONS = {
    "int": [
        "({int} {pm} {int})",
        "({Int} * {Int})",
        "({int} % 3)",
        "(- {int})",
        "abs({int})",
        "({date} - {date})",
        "length({text})",
        "CAST({bool} AS INTEGER)",
        "CAST(EXTRACT({field} FROM {timestamp}) AS INTEGER)",
        "CAST(EXTRACT({field} FROM {zoned}) AS INTEGER)",
        "CAST(EXTRACT(YEAR FROM {date}) AS INTEGER)",
        "CAST(EXTRACT({span_field} FROM {interval}) AS INTEGER)",
        "CAST(floor({decimal}) AS BIGINT)",
    ],
    "real": ["abs({real})", "CAST({decimal} AS REAL)"],
    "float": [
        "({float} {pm} {Number})",
        "({float} * {Number})",
        "({Float} / nullif({Number}, 0))",
        "CAST(EXTRACT(EPOCH FROM {interval}) / 86400 AS DOUBLE PRECISION)",
        "CAST(EXTRACT(EPOCH FROM {timestamp}) AS DOUBLE PRECISION)",
        "CAST({Decimal} AS DOUBLE PRECISION)",
        "(- {Float} ^ 2)",
    ],
    "decimal": [
        "({decimal} {pm} {decimal})",
        "({Decimal} * {Decimal})",
        "({Int} * {Decimal})",
        "({decimal} {pm} {Int})",
        "round({decimal}, 1)",
        "ceil({decimal})",
        "CAST({decimal} AS DECIMAL(16,1))",
        "(- {decimal})",
    ],
    "text": [
        "({text} || {text})",
        "upper({text})",
        "substr({text}, 1, 3)",
        "left({text}, 1)",
        "replace({text}, '.', '')",
        "CAST({int} AS VARCHAR)",
        "CAST({Date} AS VARCHAR)",
        "concat({text}, '-', {int})",
    ],
    "date": [
        "({Date} - {Small})",
        "CAST({timestamp} AS DATE)",
        "CAST({zoned} AS DATE)",
        "CAST({date} - {interval} AS DATE)",
        "CAST(date_trunc('{unit}', {timestamp}) AS DATE)",
    ],
    "timestamp": [
        "({timestamp} {pm} {interval})",
        "({date} - INTERVAL '36 hours')",
        "({Date} - {Small} * INTERVAL '1 day')",
        "CAST({date} AS TIMESTAMP)",
        "date_trunc('{unit}', {timestamp})",
        "coalesce({timestamp}, {date})",
        "({Zoned} AT TIME ZONE '{zone}')",
    ],
    "zoned": ["({zoned} {pm} {Interval})", "({Timestamp} AT TIME ZONE '{zone}')", "date_trunc('{unit}', {zoned})"],
    "interval": [
        "({timestamp} - {timestamp})",
        "({Timestamp} - {Timestamp})",
        "({Timestamp} - {date})",
        "({zoned} - {Zoned})",
        "({Small} * {Interval})",
        "({Interval} / 4)",
        "({Interval} {pm} {Interval})",
        "age({Timestamp}, {timestamp})",
        "(- {interval})",
    ],
    "bool": [
        "({same} {op} {same})",
        "({same} {op} {same})",
        "({same} {op} {Same})",
        "({same} IS {not} DISTINCT FROM {same})",
        "({same} {not} BETWEEN {Same} AND {same})",
        "({same} {not} IN ({Same}, {Same}))",
        "({same} {not} IN ({Same}, NULL))",
        "({same} IS {not} NULL)",
        "({Number} {op} {Number})",
        "({date} {op} {timestamp})",
        "({timestamp} {op} {zoned})",
        "({date} {op} '2020-03-01')",
        "({timestamp} {op} '2020-03-01 08:00')",
        "({Timestamp} - {Timestamp} {op} {Interval})",
        "({text} {not} LIKE 'I_0%')",
        "({text} ILIKE 'e%')",
        "({text} LIKE '%!%' ESCAPE '!')",
        "({text} SIMILAR TO '(I|E)[0-9]+')",
        "({bool} AND {bool})",
        "({bool} OR {bool})",
        "(NOT {bool})",
        "({bool} IS {not} TRUE)",
        "({Same} IS NOT DISTINCT FROM {Same} AND {bool})",
    ],
}

# Both peers refuse these for their types.
NONSENSE = [
    "({Date} > {Int})",
    "({Timestamp} - {Timestamp} >= 30)",
    "({Timestamp} + {Int})",
    "CAST({Int} AS DATE)",
    "CAST({Timestamp} AS BIGINT)",
    "({Date} + {Date})",
    "({Interval} / {Interval})",
    "coalesce({Date}, {Int})",
]

AGGREGATES = [
    "count(*)",
    "count({same})",
    "count(DISTINCT {same})",
    "count(*) FILTER (WHERE {bool})",
    "{extreme}({same})",
    "sum({int})",
    "sum({decimal})",
    "sum({Float}) FILTER (WHERE {bool})",
    "avg({int})",
    "avg({decimal})",
    "sum({Small}) * 1.0 / count(*)",
    "bool_or({bool})",
    "EXTRACT(EPOCH FROM sum({Timestamp} - {Timestamp}))",
    "round(EXTRACT(EPOCH FROM avg({Timestamp} - {Timestamp})))",
]

ONLY_IN_GROUPS = [
    "stddev_samp({Number})",
    "variance({Int})",
    "percentile_disc(0.5) WITHIN GROUP (ORDER BY {Number})",
    "percentile_cont(0.3) WITHIN GROUP (ORDER BY {Float})",
    "sum(DISTINCT {Int})",
]

TYPES = ["int", "int", "real", "float", "decimal", "text", "date", "timestamp", "zoned", "interval"]


class Generator:
    def __init__(self, rng: random.Random) -> None:
        self.rng = rng
        self.aliases = 0

    def fill(self, template: str, scope: list[str], depth: int, same: str | None = None) -> str:
        """`{same}` is one type throughout a template."""
        same = same or self.rng.choice(TYPES)

        def slot(match: re.Match[str]) -> str:
            name = match[1]
            if name in WORDS:
                return self.rng.choice(WORDS[name])
            if name == "Small":
                return self.rng.choice([f"{self.rng.choice(scope)}.{column}" for column in ("id", "n")])
            kind = {"same": same, "number": self.rng.choice(["int", "real", "float", "decimal"])}.get(
                name.lower(), name.lower()
            )
            return self.leaf(kind, scope) if name[0].isupper() else self.expression(kind, scope, depth - 1)

        return re.sub(r"\{(\w+)\}", slot, template)

    def leaf(self, kind: str, scope: list[str]) -> str:
        if kind in COLUMNS_OF and self.rng.random() < 0.75:
            return f"{self.rng.choice(scope)}.{self.rng.choice(COLUMNS_OF[kind])}"
        return self.rng.choice(CONSTANTS[kind])

    def expression(self, kind: str, scope: list[str], depth: int) -> str:
        if depth <= 0 and kind != "bool" or depth < 0:
            return self.leaf(kind, scope)
        if depth >= 2 and self.rng.random() < 0.3:
            return self.test_of_query(scope, depth) if kind == "bool" else self.scalar_query(kind, scope, depth)
        general = FOR_ANY_TYPE + FOR_ORDERED_TYPES * (kind != "bool")
        templates = general if self.rng.random() < 0.2 else EXPRESSIONS[kind]
        return self.fill(self.rng.choice(templates).replace("@", kind), scope, depth)

    def alias(self) -> str:
        self.aliases += 1
        return f"t{self.aliases}"

    def tie(self, inner: str, outer: list[str], depth: int) -> str:
        """A condition between a relation and those beside or around it."""
        other = self.rng.choice(outer)
        key = self.rng.choice(WORDS["key"])
        equal = f"{inner}.{key} = {other}.{key}"
        templates = [
            equal,
            equal,
            f"{equal} AND {inner}.seen {{op}} {other}.seen",
            f"{equal} AND {inner}.seen >= {other}.onset - {{Interval}}",
            f"{equal} AND {{bool}}",
            f"{inner}.{key} {{op}} {other}.{key}",
            f"{inner}.{key} IS NOT DISTINCT FROM {other}.{key}",
            f"{inner}.id = {other}.big",
            "{bool}",
        ]
        return self.fill(self.rng.choice(templates), [inner, *outer], depth)

    def source(self, outer: list[str], depth: int) -> tuple[str, str]:
        """The alias and the clauses from `FROM` on, of a subquery that mostly depends on `outer`."""
        inner = self.alias()
        around = outer if self.rng.random() < 0.3 else []
        relation = self.relation(around, depth - 2)
        condition = self.tie(inner, outer, depth) if self.rng.random() < 0.8 else self.expression("bool", [inner], 1)
        return inner, f"FROM {relation} {inner} WHERE {condition}"

    def total_order(self, alias: str) -> str:
        first = self.fill(f"{alias}.{{key}} {{direction}}", [alias], 0)
        return ", ".join([first, *(f"{alias}.{column}" for column in COLUMNS)])

    def scalar_query(self, kind: str, outer: list[str], depth: int) -> str:
        inner, clauses = self.source(outer, depth)
        value = self.expression(kind, [inner], 1)
        if kind == "int" and self.rng.random() < 0.5:
            return self.rng.choice(
                [f"(SELECT count(*) {clauses})", f"(SELECT count(*) + 1 {clauses} HAVING count(*) < 2)"]
            )
        if kind != "interval" and self.rng.random() < 0.5:
            return f"(SELECT {self.rng.choice(WORDS['extreme'])}({value}) {clauses})"
        value = self.expression(kind, [inner, inner, *outer], 1)
        offset = self.rng.choice(["", "", " OFFSET 1"])
        return f"(SELECT {value} {clauses} ORDER BY {self.total_order(inner)} LIMIT 1{offset})"

    def test_of_query(self, outer: list[str], depth: int) -> str:
        inner, clauses = self.source(outer, depth)
        kind = self.rng.choice(TYPES)
        item = self.expression(kind, [inner], self.rng.randint(0, 1))
        other = self.rng.choice(outer)
        templates = [
            f"({{not}} EXISTS (SELECT 1 {clauses}))",
            f"({{not}} EXISTS (SELECT 1 {clauses} GROUP BY {inner}.code HAVING count(*) > 1))",
            f"({{Same}} {{not}} IN (SELECT {item} {clauses}))",
            f"({{same}} {{not}} IN (SELECT {item} {clauses} ORDER BY {self.total_order(inner)} {{limit}}))",
            f"({{Same}} {{op}} {{any}} (SELECT {item} {clauses}))",
            f"({{Small}} {{op}} {{any}} (SELECT count(*) {clauses}))",
            f"(({other}.id, {other}.code) {{not}} IN (SELECT {inner}.id, {inner}.code {clauses}))",
        ]
        return self.fill(self.rng.choice(templates), outer, 2, kind)

    def relation(self, outer: list[str], depth: int) -> str:
        if depth <= 0 or self.rng.random() < 0.3:
            return self.rng.choice(NAMES)
        alias = self.alias()
        rows = f"{self.relation(outer, depth - 1)} {alias}"
        condition = self.tie(alias, outer, depth) if outer else self.expression("bool", [alias], depth)
        totals = ", ".join(f"{'bool_or' if name == 'flag' else 'max'}({name}) AS {name}" for name in list(COLUMNS)[1:])
        constant = ", ".join("1 AS id" if name == "id" else name for name in COLUMNS)
        match self.rng.randrange(8):
            case 0:
                return f"(SELECT * FROM {rows} ORDER BY {self.total_order(alias)} {self.rng.choice(WORDS['limit'])})"
            case 1:
                return f"(SELECT id, {totals} FROM {rows} WHERE {condition} GROUP BY id)"
            case 2:
                operator = self.rng.choice(WORDS["set"])
                return (
                    f"(SELECT * FROM {rows} {operator} SELECT * FROM {self.relation(outer, depth - 1)} {self.alias()})"
                )
            case 3:
                return f"(SELECT DISTINCT ON ({alias}.id) * FROM {rows} ORDER BY {alias}.id, {self.total_order(alias)})"
            case 4:
                return f"(SELECT {constant} FROM {rows} WHERE {condition})"
            case 5:
                scope, clauses = self.joins(outer, depth - 1)
                mixed = ", ".join(f"{self.rng.choice(scope)}.{name}" for name in COLUMNS)
                return f"(SELECT {self.rng.choice(['', 'DISTINCT'])} {mixed} FROM {clauses})"
            case _:
                return f"(SELECT * FROM {rows} WHERE {condition})"

    def joins(self, outer: list[str], depth: int) -> tuple[list[str], str]:
        scope = [self.alias()]
        clauses = f"{self.relation(outer, depth)} {scope[0]}"
        for _ in range(self.rng.choice([0, 1, 1, 2])):
            alias = self.alias()
            side = self.rng.choice(WORDS["side"])
            if self.rng.random() < 0.25:
                inner, source = self.source(scope, 2)
                limit = self.rng.choice(["", f"ORDER BY {self.total_order(inner)} {self.rng.choice(WORDS['limit'])}"])
                clauses += f" {'LEFT' if side else ''} JOIN LATERAL (SELECT * {source} {limit}) {alias} ON true"
            else:
                condition = self.tie(alias, scope, self.rng.choice([1, 2, 2, 3]))
                clauses += f" {side} JOIN {self.relation(outer, depth - 1)} {alias} ON {condition}"
            scope.append(alias)
        return scope, clauses

    def window(self, scope: list[str]) -> str:
        order = ", ".join(self.total_order(alias) for alias in scope)
        part = self.fill(self.rng.choice(["", "PARTITION BY {Small}", "PARTITION BY {Same}"]), scope, 1)
        alias = self.rng.choice(scope)
        total = self.rng.choice(
            AGGREGATES[:2] + AGGREGATES[3:10] + ["bool_or({bool})", "stddev_samp({Float})", "avg({Float})"]
        )
        templates = [
            f"{total} OVER ({part})",
            f"{total} OVER ({part} ORDER BY {{same}} {{direction}})",
            f"{total} OVER ({part} ORDER BY {order} ROWS BETWEEN 2 PRECEDING AND 1 FOLLOWING)",
            f"{total} OVER ({part} ORDER BY {order} ROWS BETWEEN 2 PRECEDING AND 1 PRECEDING)",
            f"{total} OVER ({part} ORDER BY {alias}.seen RANGE BETWEEN INTERVAL '30 days' PRECEDING AND CURRENT ROW)",
            f"{total} OVER ({part} ORDER BY {alias}.onset DESC "
            "RANGE BETWEEN INTERVAL '36 hours' PRECEDING AND INTERVAL '1 month' FOLLOWING)",
            f"{total} OVER ({part} ORDER BY {alias}.n {{direction}} RANGE BETWEEN 2 PRECEDING AND 5 FOLLOWING)",
            f"rank() OVER ({part} ORDER BY {{same}} {{direction}}) - dense_rank() OVER (ORDER BY {{Small}})",
            f"percent_rank() OVER ({part} ORDER BY {{same}})",
            f"ntile(3) OVER ({part} ORDER BY {order})",
            f"{{Date}} - CAST(row_number() OVER ({part} ORDER BY {order}) AS INTEGER)",
            f"{alias}.seen - lag({alias}.seen) OVER ({part} ORDER BY {order})",
            f"lead({{Same}}, 2, {{Same}}) OVER ({part} ORDER BY {order})",
            f"last_value({{same}}) OVER ({part} ORDER BY {order} ROWS BETWEEN 1 PRECEDING AND 1 FOLLOWING)",
        ]
        return self.fill(self.rng.choice(templates), scope, 2)

    def results(self, scope: list[str], depth: int) -> list[str]:
        return [
            self.expression(self.rng.choice([*TYPES, "bool", "bool"]), scope, depth)
            for _ in range(self.rng.randint(1, 2))
        ]

    def query(self) -> str:
        scope, clauses = self.joins([], self.rng.randint(0, 2))
        where = self.rng.choice(["", f" WHERE {self.expression('bool', scope, self.rng.randint(1, 3))}"])
        tail = ""
        match self.rng.choices(["plain", "groups", "window", "using", "nonsense"], [8, 4, 4, 2, 0.3])[0]:
            case "plain":
                items = [f"{scope[0]}.id", *self.results(scope, self.rng.randint(1, 3))]
            case "groups":
                items = [self.fill(self.rng.choice(AGGREGATES + ONLY_IN_GROUPS), scope, 2) for _ in range(2)]
                first, second = (
                    f"{self.rng.choice(scope)}.{key}" for key in self.rng.sample(sorted(set(WORDS["key"])), 2)
                )
                keys, tail = self.rng.choice(
                    [
                        ([], ""),
                        ([self.expression(self.rng.choice(TYPES[:-1]), scope, 1)], " GROUP BY 1"),
                        ([first], f" GROUP BY {first} HAVING count(*) > 1"),
                        ([first, second, f"grouping({first})"], f" GROUP BY ROLLUP ({first}, {second})"),
                        ([first, second], f" GROUP BY GROUPING SETS (({first}), ({second}), ()), {first}"),
                    ]
                )
                items = keys + items
                if keys == [first] and self.rng.random() < 0.5:
                    total = self.rng.choice(["count(*) OVER ()", "sum(count(*)) OVER ()", f"max({first}) OVER ()"])
                    order = self.fill("{direction} {limit}", scope, 0)
                    items, tail = [first, total], f" GROUP BY {first} ORDER BY 1 {order}"
            case "window":
                items = [f"{scope[0]}.id", self.window(scope)]
            case "using":
                key = self.rng.choice(WORDS["key"])
                scope = [self.alias() for _ in range(self.rng.randint(2, 3))]
                clauses = f"{self.relation([], 1)} {scope[0]}" + "".join(
                    f" {self.rng.choice(WORDS['side'])} JOIN {self.relation([], 1)} {alias} USING ({key})"
                    for alias in scope[1:]
                )
                where = self.rng.choice(
                    ["", f" WHERE {key} IS NOT NULL", f" WHERE {key} = {scope[-1]}.{key} OR {scope[0]}.flag"]
                )
                items = [key, f"{scope[-1]}.{key}", *self.results(scope, 1)]
            case _:
                items = [self.fill(self.rng.choice(NONSENSE), scope, 1)]
        named = ", ".join(f"{item} AS c{number}" for number, item in enumerate(items))
        query = f"SELECT {named} FROM {clauses}{where}{tail}"
        positions = ", ".join(f"{number} {self.rng.choice(WORDS['direction'])}" for number in range(1, len(items) + 1))
        forms = [
            query,
            f"SELECT * FROM ({query}) q ORDER BY {positions} {self.rng.choice(WORDS['limit'])}",
            f"WITH q AS (SELECT * FROM ({query}) q ORDER BY {positions}) SELECT * FROM q LIMIT 2",
            f"SELECT * FROM ({query}) q WHERE c{len(items) - 1} IS {self.rng.choice(WORDS['not'])} NULL",
            f"WITH q AS MATERIALIZED ({query}) "
            "SELECT a.*, (SELECT count(*) FROM q b WHERE b.c0 < a.c0) AS below FROM q a",
        ]
        return self.rng.choices(forms, [12, 3, 1, 2, 1])[0]
