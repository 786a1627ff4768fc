"""The pieces of SQL from which the views of the aggregates are made: reading totals, and the statistics."""

from records.codes import FAILURES, EventType, Tier
from storage.aggregate_tables import BINS_PER_DECADE, EDGE_TOLERANCE, Aggregate
from storage.views.definition import Column, Select, View, cluster, named

Z = 1.959963984540054
"""A normal variable lies within this many deviations of its mean 95% of the time."""

FAILED = f"({', '.join(str(int(outcome)) for outcome in FAILURES)})"
QUANTILES = (50, 90, 99)


def view(name: str, meaning: str, source: str, *columns: Column) -> View:
    """`source` has a table `t`, from which the cluster is taken."""
    return View(name, meaning, [Select([cluster("t"), *columns], source)])


def entries(aggregate: Aggregate, *names: str) -> str:
    """Returns a subquery with `cluster`, the subject and these columns, or all. Its rows are yet to be added up."""
    columns = ["cluster", *([f"unnest(subjects) AS {aggregate.subject}"] if aggregate.subject else [])]
    for name in names or aggregate.columns:
        place = aggregate.columns.index(name)
        values = f"unnest(cells[{place} * size + 1 : {place + 1} * size])"
        columns.append(f"nullif({values}, 'NaN') AS {name}" if name in aggregate.keys else f"{values} AS {name}")
    return f"(SELECT {', '.join(columns)} FROM totals WHERE aggregate = '{aggregate.name}')"


def entries_to_pick(aggregate: Aggregate) -> str:
    """Is `entries` for a large aggregate that is often asked about one subject: the others' cells are not unnested.

    Each subscript of a stored array fetches all of it, so it is fetched once, as `whole`. The series of one row keeps
    the planner from taking `whole` further up, into a sort, and still lets a condition on the subject down.
    """
    columns = ["cluster", f"{aggregate.subject}", "generate_series(1, 1) AS fence"]
    for place, name in enumerate(aggregate.columns):
        value = f"whole[{place} * size + entry]"
        columns.append(f"nullif({value}, 'NaN') AS {name}" if name in aggregate.keys else f"{value} AS {name}")
    return f"""(SELECT {", ".join(columns)} FROM (
        SELECT cluster, size, whole, unnest(subjects) AS {aggregate.subject}, generate_series(1, size) AS entry
        FROM totals, LATERAL (SELECT cells[:] AS whole OFFSET 0) once WHERE aggregate = '{aggregate.name}'
    ) places)"""


def side_by_side(key: str, *parts: tuple[str, dict[str, tuple[str, str]]]) -> str:
    """Returns a subquery that joins sources on `cluster` and `key`. Each has its columns' names, types and SQL.

    The planner cannot tell how many rows an array holds, and would join them with a nested loop. So this is a union,
    grouped by the key. A source has one row for a key. If several give a column, the highest value holds.
    """
    types = {name: sql_type for _, columns in parts for name, (sql_type, _) in columns.items()}
    selects = []
    for source, columns in parts:
        values = (f"({columns[name][1] if name in columns else 'NULL'})::{types[name]} AS {name}" for name in types)
        selects.append(f"SELECT cluster, {key}, {', '.join(values)} FROM {source}")
    merged = ", ".join(f"{'bool_or' if types[name] == 'bool' else 'max'}({name}) AS {name}" for name in types)
    return f"(SELECT cluster, {key}, {merged} FROM ({' UNION ALL '.join(selects)}) parts GROUP BY cluster, {key})"


def total(name: str, sql: str, meaning: str, where: str = "true") -> Column:
    """A count that is the sum of `sql`."""
    return Column(name, f"coalesce(sum({sql}) FILTER (WHERE {where}), 0)::bigint", meaning)


def ratio(part: str, whole: str) -> str:
    return f"(({part})::float8 / nullif({whole}, 0))"


def pick(index: str, names: tuple[str, ...]) -> str:
    """Returns SQL for the name at a place, counted from 0."""
    return f"(ARRAY{[*names]})[({index})::int + 1]"


def type_name(code: str) -> str:
    return named(f"({code})::int", EventType)


def tier_name(code: str) -> str:
    return named(f"({code})::int", Tier)


def power_of_two(amount: str) -> str:
    return f"CASE WHEN {amount} > 0 THEN 2 ^ floor(ln({amount}) / ln(2::float8) + {EDGE_TOLERANCE}) ELSE {amount} END"


def proportion(name: str, part: str, whole: str, meaning: str) -> list[Column]:
    """Returns a share with its 95% Wilson interval."""
    k, n = f"({part})::float8", f"nullif({whole}, 0)::float8"
    middle, reach = f"{k} + {Z**2 / 2}", f"{Z} * sqrt(greatest({k} * ({n} - {k}) / {n}, 0) + {Z**2 / 4})"
    return [
        Column(name, f"{k} / {n}", meaning),
        Column(f"{name}_low", f"abs({middle} - {reach}) / ({n} + {Z**2})", "The lower end of its 95% Wilson interval."),
        Column(f"{name}_high", f"({middle} + {reach}) / ({n} + {Z**2})", "The upper end of its 95% Wilson interval."),
    ]


def correlation(r: str, n: str) -> list[Column]:
    """Returns a correlation with its 95% interval, by Fisher's transformation."""
    low, high = (f"CASE WHEN {n} > 3 THEN tanh(atanh({r}) {sign} {Z} / sqrt({n} - 3)) END" for sign in "-+")
    return [
        Column("correlation", r, "Pearson's r; null if either side is constant."),
        Column("correlation_low", low, "The lower end of its 95% interval, if the observations are independent."),
        Column("correlation_high", high, "The upper end of that interval."),
    ]


def time_bin(seconds: str) -> str:
    digits = f"log({seconds} * 1e6) * {BINS_PER_DECADE} + {EDGE_TOLERANCE}"
    return f"CASE WHEN {seconds} > 0 THEN floor({digits}) ELSE -1 END"


def bin_edge(bin_sql: str, offset: float = 0) -> str:
    """Returns SQL for the seconds at which a bin begins, or at `offset` bins from there."""
    return f"CASE WHEN {bin_sql} < 0 THEN 0 ELSE 10 ^ (({bin_sql} + {offset})::float8 / {BINS_PER_DECADE} - 6) END"


def ranked(histogram: str, keys: str) -> str:
    """Adds up a source's `count` and `seconds` by `keys` and `bin`, as `distribution` needs them. Its table is `t`."""
    return f"""(
        SELECT cluster, {keys}, bin, sum(count) AS count, sum(seconds) AS seconds,
            sum(sum(count)) OVER (PARTITION BY cluster, {keys} ORDER BY bin) AS reached,
            sum(sum(count)) OVER (PARTITION BY cluster, {keys}) AS everything
        FROM {histogram} GROUP BY cluster, {keys}, bin
    ) t GROUP BY cluster, {keys}"""


def distribution() -> list[Column]:
    quantiles = [
        Column(
            f"p{percent}_s",
            bin_edge(f"(min(bin) FILTER (WHERE reached * 100 >= everything * {percent}))", 0.5),
            f"The seconds that {percent}% did not exceed, to within 1%.",
        )
        for percent in QUANTILES
    ]
    mean = Column("mean_s", "sum(seconds) / sum(count)", "Their mean, in seconds.")
    return [total("count", "count", "How many were timed."), mean, *quantiles]
