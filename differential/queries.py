"""Random queries whose rows SQL fixes: joins, subqueries, set operations, windows, grouping sets, pivots and limits."""

from itertools import count
from random import Random
from typing import NamedTuple

from expressions import (
    BIGINT,
    BOOLEAN,
    COMPARISONS,
    DOUBLE,
    TEXT,
    Column,
    Scope,
    aggregate,
    any_type,
    expression,
    order,
    window,
)
from tables import COLUMNS, NAMES, TYPES, literal

STEMS = {kind: name for name, kind in COLUMNS.items()}


class Query(NamedTuple):
    sql: str
    columns: Scope
    is_ordered: bool = False


class Generator:
    def __init__(self, rng: Random) -> None:
        self.rng = rng
        self.aliases = (f"q{number}" for number in count())

    def query(self, depth: int, outer: Scope, kinds: list[str] | None = None) -> Query:
        """It has columns of `kinds` if those are given, and may read those of `outer`."""
        rng = self.rng
        made = self.select(depth, outer, kinds)
        if depth > 0 and rng.random() < 0.2:
            other = self.select(depth - 1, outer, [column.kind for column in made.columns])
            operator = rng.choice(["UNION", "EXCEPT", "INTERSECT"]) + rng.choice(["", " ALL"])
            made = Query(f"{made.sql} {operator} {other.sql}", made.columns)
        if rng.random() < 0.3:
            keys = order(rng, [str(at + 1) for at in rng.sample(range(len(made.columns)), len(made.columns))])
            keys = order(rng, ["ALL"]) if rng.random() < 0.2 else keys
            limit = rng.choice(["", " LIMIT 1", " FETCH FIRST 3 ROWS ONLY", " LIMIT 4 OFFSET 1", " OFFSET 2"])
            made = Query(f"{made.sql} ORDER BY {keys}{limit}", made.columns, True)
        return made

    def table(self, depth: int) -> tuple[str, Scope]:
        alias = next(self.aliases)
        if depth > 0 and self.rng.random() < 0.15:
            sql, columns = self.reshaped(depth - 1)
            return f"({sql}) {alias}", [Column(f"{alias}.{name}", kind) for name, kind in columns]
        if depth > 0 and self.rng.random() < 0.5:
            inner = self.query(depth - 1, [])
            return f"({inner.sql}) {alias}", [Column(f"{alias}.{name}", kind) for name, kind in inner.columns]
        stored = [*COLUMNS.items(), ("id", BIGINT), ("r['b']", BIGINT), ("r['s']", TEXT)]
        scope = [Column(f"{alias}.{name}", kind) for name, kind in self.rng.sample(stored, 5)]
        return f"{self.rng.choice(NAMES)} {alias}", scope

    def reshaped(self, depth: int) -> tuple[str, Scope]:
        """A query with a lateral unnest, a pivot, DISTINCT ON, repeated columns or a materialized step."""
        rng = self.rng
        key, kind = rng.choice(TYPES), rng.choice(TYPES)
        inner = self.query(depth, [], [key, kind, kind])
        rows, (k, x, y) = (
            f"(SELECT * FROM ({inner.sql}) r(k, x, y))",
            (Column(*own) for own in zip("kxy", [key, kind, kind], strict=True)),
        )
        lists = f"(SELECT k, if(x IS NULL, NULL, list_filter([x, y], lambda v: v IS NOT NULL)) AS l FROM {rows}) a"
        unnest = rng.choice(
            [", unnest(a.l) u(x)", " CROSS JOIN LATERAL unnest(l) u(x)", " LEFT JOIN LATERAL unnest(a.l) u(x) ON true"]
        )
        first, second = (literal(rng, kind, 0) for _ in range(2))
        nulls = rng.choice(["", " INCLUDE NULLS"])
        forms: list[tuple[str, Scope]] = [
            (f"SELECT k, x FROM {lists}{unnest}", [k, x]),
            (f"SELECT k, x, n FROM {lists}, unnest(l) WITH ORDINALITY u(x, n)", [k, x, Column("n", BIGINT)]),
            (f"SELECT * FROM {rows} UNPIVOT{nulls} (v FOR n IN (x, y))", [k, Column("n", TEXT), Column("v", kind)]),
            (f"SELECT DISTINCT ON (k) k, x, y FROM {rows} ORDER BY {order(rng, ['x', 'y'])}", [k, x, y]),
            (f"WITH w AS MATERIALIZED {rows} SELECT x, x, x::{kind} AS y FROM w", [x, Column("x_1", kind), y]),
        ]
        if first != second and kind != DOUBLE:
            pivot = f"PIVOT (min(y) FOR x IN ({first} AS a, {second} AS b))"
            forms.append((f"SELECT * FROM {rows} {pivot}", [k, Column("a", kind), Column("b", kind)]))
        return rng.choice(forms)

    def source(self, depth: int) -> tuple[str, Scope]:
        rng = self.rng
        sql, scope = self.table(depth)
        for joined in range(rng.choice([0, 0, 0, 1, 1, 2])):
            other, columns = self.table(depth - joined)
            how = rng.choice(["JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN"])
            names = [Column(name.split(".")[1], kind) for name, kind in scope if "[" not in name and "." in name]
            shared = [
                column
                for column in names
                if any(own.sql.endswith("." + column.sql) and own.kind == column.kind for own in columns)
            ]
            if joined == 0 and shared and rng.random() < 0.4:
                key = rng.choice(shared)
                return f"{sql} {how} {other} USING ({key.sql})", [*scope, *columns, key, key]
            terms = [self.link(scope, columns), expression(rng, scope + columns, BOOLEAN, 1)][: rng.choice([1, 1, 2])]
            sql, scope = f"{sql} {how} {other} ON {' AND '.join(terms)}", scope + columns
        return sql, scope

    def link(self, left: Scope, right: Scope) -> str:
        """A comparison that reads both sides."""
        pairs = [(one, other) for one in left for other in right if one.kind == other.kind]
        if not pairs:
            return f"(({self.rng.choice(left).sql} IS NULL) = ({self.rng.choice(right).sql} IS NULL))"
        one, other = self.rng.choice(pairs)
        return f"({one.sql} {self.rng.choice(['=', '=', '=', 'IS NOT DISTINCT FROM', '<', '>='])} {other.sql})"

    def value(self, depth: int, scope: Scope, kind: str) -> str:
        """An expression that may have a subquery."""
        rng = self.rng
        if depth <= 0 or rng.random() < (0.5 if kind == BOOLEAN else 0.9):
            return expression(rng, scope, kind, 2)
        outer = scope if rng.random() < 0.6 else []
        if kind != BOOLEAN:
            inner = self.select(depth - 1, outer, [kind])
            return f"({inner.sql} ORDER BY {order(rng, ['1'])} LIMIT 1)"
        compared = any_type(rng, scope)
        if rng.random() < 0.15:
            kinds = [compared, any_type(rng, scope)]
            row = ", ".join(expression(rng, scope, kind, 1) for kind in kinds)
            return f"(({row}) {rng.choice(['IN', 'NOT IN'])} ({self.query(depth - 1, [], kinds).sql}))"
        operand, inner = expression(rng, scope, compared, 1), self.query(depth - 1, outer, [compared])
        quantified = f"{operand} {rng.choice(COMPARISONS)} {rng.choice(['ANY', 'ALL'])}"
        test = rng.choice(["EXISTS", "NOT EXISTS", f"{operand} IN", f"{operand} NOT IN", quantified])
        more = rng.choice(["", "", f" OR {expression(rng, scope, BOOLEAN, 1)}"])
        return f"({test} ({inner.sql}){more})"

    def select(self, depth: int, outer: Scope, kinds: list[str] | None) -> Query:
        rng = self.rng
        source, scope = self.source(depth)
        terms = [self.link(scope, outer)] if outer else []
        terms += [self.value(depth, scope, BOOLEAN)] if rng.random() < 0.45 else []
        tail = f" WHERE {' AND '.join(terms)}" if terms else ""
        shape, extra = rng.random(), []
        if shape < 0.3:
            keys = list(dict.fromkeys(rng.sample(scope, min(len(scope), rng.choice([0, 1, 1, 2])))))
            if keys and rng.random() < 0.3:
                sql, kind = keys[0]
                form = f"(- {sql})" if kind in TYPES[:4] else f"coalesce({sql}, {literal(rng, kind, 0)})"
                keys[0] = Column(form, kind)
            listed = ", ".join(key.sql for key in keys)
            sets = [listed, listed, f"ROLLUP ({listed})", f"CUBE ({listed})", f"GROUPING SETS (({listed}), ())"]
            extra = [aggregate(rng, scope, is_window=False) for _ in range(2)]
            scope, depth = keys + extra, 0
            tail += f" GROUP BY {rng.choice(sets[: 1 if outer else None])}" if keys else ""
            tail += f" HAVING {expression(rng, scope, BOOLEAN, 1)}" if keys and rng.random() < 0.3 else ""
        elif shape < 0.5:
            extra = [window(rng, scope, may_count_rows=first) for first in (True, False)]
            scope = scope + extra
        wanted = kinds or [column.kind for column in extra[:1]] + [
            any_type(rng, scope) for _ in range(rng.randint(1, 3))
        ]
        columns: Scope = []
        items = []
        for kind in wanted:
            # Names are those of the tables' columns, so that a computed one hides its input.
            name = STEMS[kind] + "x" * sum(column.kind == kind for column in columns)
            own = [column.sql for column in extra if column.kind == kind]
            value = rng.choice(own) if own and rng.random() < 0.6 else self.value(depth, scope, kind)
            columns.append(Column(name, kind))
            items.append(f"{value} AS {name}")
        return Query(
            f"SELECT {'DISTINCT ' if rng.random() < 0.15 else ''}{', '.join(items)} FROM {source}{tail}", columns
        )
