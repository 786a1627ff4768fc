"""The simulated trace keeps the format's rules, agrees with its truth, and is not easier than it should be."""

import gzip
import json
from pathlib import Path

import duckdb
import pyarrow.parquet as pq
import pytest
import typer
from hypothesis import example, given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from foreshock.commands.simulate import simulate as simulate_command
from records.errors import ForeshockError
from replay.simulator import simulate, trace

TABLES = ("machine_events", "machine_attributes", "collection_events", "instance_events", "instance_usage")

VIEWS = """
CREATE TABLE steps AS  -- Each task event beside the one before it. Updates change no state.
    SELECT *, lag(type) OVER task AS type_before, lag(machine_id) OVER task AS machine_before
    FROM instance_events WHERE type < 9
    WINDOW task AS (PARTITION BY collection_id, instance_index ORDER BY time, type);
CREATE TABLE traced_runs AS
    SELECT collection_id, instance_index, machine_id, time AS start_time, lead(time) OVER task AS end_time,
        ['evict', 'fail', 'finish', 'kill', 'lost'][lead(type) OVER task - 3] AS outcome
    FROM steps WINDOW task AS (PARTITION BY collection_id, instance_index ORDER BY time, type) QUALIFY type = 3;
CREATE TABLE requests AS
    SELECT collection_id, max(resource_request.memory) AS memory_limit FROM instance_events GROUP BY ALL;
CREATE TABLE windows AS
    SELECT u.*, r.start_time AS run_start, r.end_time AS run_end, r.machine_id AS run_machine, r.cause, r.behaviour,
        maximum_usage.memory / memory_limit AS fullness, u.start_time // 300_000_000 AS step,
        lag(u.end_time) OVER run AS end_before, lead(u.end_time) OVER run IS NULL AS last
    FROM instance_usage u
    ASOF LEFT JOIN runs r
        ON u.collection_id = r.collection_id AND u.instance_index = r.instance_index AND u.start_time >= r.start_time
    LEFT JOIN requests q ON q.collection_id = u.collection_id
    WINDOW run AS (PARTITION BY u.collection_id, u.instance_index, r.start_time ORDER BY u.start_time);
CREATE TABLE job_lives AS
    SELECT collection_id, min(time) AS submitted, min(time) FILTER (type = 3) AS started,
        max(time) FILTER (type BETWEEN 4 AND 8) AS ended, max(type) FILTER (type BETWEEN 4 AND 8) AS end_type,
        count(*) FILTER (type BETWEEN 4 AND 8) AS ends, max(parent_collection_id) AS parent,
        max(start_after_collection_ids[1]) AS predecessor, max(max_per_machine) AS max_per_machine,
        max(collection_logical_name) AS program, count(DISTINCT (user, collection_logical_name)) AS names
    FROM collection_events GROUP BY ALL;
"""

VIOLATIONS = {
    "a task's events follow its life cycle, so it never has two runs at once": """
        FROM steps WHERE NOT coalesce(CASE type
            WHEN 0 THEN type_before IS NULL OR type_before IN (4, 5, 8) WHEN 1 THEN type_before = 0
            WHEN 2 THEN type_before IN (0, 1) WHEN 3 THEN type_before = 2 AND machine_id > 0
            WHEN 7 THEN type_before <= 3 AND machine_id = machine_before
            ELSE type_before = 3 AND machine_id = machine_before END, false)""",
    "the true runs are those of the trace": """
        WITH true_runs AS (SELECT * EXCLUDE (behaviour, cause) FROM runs)
        (FROM traced_runs EXCEPT ALL FROM true_runs) UNION ALL (FROM true_runs EXCEPT ALL FROM traced_runs)""",
    "a job's events enclose its tasks'": """
        SELECT 1 FROM traced_runs r LEFT JOIN job_lives j USING (collection_id)
        WHERE started IS NULL OR start_time < started OR started < submitted OR ends > 1 OR names > 1
            OR end_time > ended OR (ended IS NOT NULL AND end_time IS NULL)""",
    "a job finishes only when all its tasks have": """
        SELECT 1 FROM job_lives JOIN jobs USING (collection_id) WHERE end_type = 6 AND tasks <>
            (SELECT count(*) FROM traced_runs r WHERE r.collection_id = jobs.collection_id AND outcome = 'finish')""",
    "the true jobs are those of the trace": """
        SELECT 1 FROM jobs FULL JOIN job_lives USING (collection_id) WHERE submitted IS NULL OR behaviour IS NULL
            OR end_time IS DISTINCT FROM ended OR outcome IS DISTINCT FROM ['fail', 'finish', 'kill'][end_type - 4]""",
    "a child does not outlive its parent": """
        SELECT 1 FROM job_lives c JOIN job_lives p ON c.parent = p.collection_id
        WHERE coalesce(c.ended, 1e18) > p.ended OR c.submitted < p.submitted""",
    "a job starts after its predecessor has finished": """
        SELECT 1 FROM job_lives j JOIN job_lives p ON j.predecessor = p.collection_id
        WHERE p.end_type IS DISTINCT FROM 6 OR p.ended > j.started""",
    "max_per_machine is kept": """
        SELECT 1 FROM traced_runs JOIN job_lives USING (collection_id)
        GROUP BY collection_id, machine_id HAVING count(DISTINCT instance_index) > max(max_per_machine)""",
    "runs are on machines that are there": """
        SELECT 1 FROM traced_runs r ASOF LEFT JOIN machine_events m ON r.machine_id = m.machine_id
            AND coalesce(r.end_time, 1e18::BIGINT) > m.time
        WHERE m.type IS NULL OR m.type = 2 OR (m.type = 1 AND m.time > r.start_time)""",
    "windows are whole seconds on the grid, without gaps, on their run's machine": """
        FROM windows WHERE run_machine IS DISTINCT FROM machine_id OR end_time <= start_time
            OR start_time % 1e6 > 0 OR end_time % 1e6 > 0 OR (end_time - 1) // 300_000_000 <> step
            OR start_time <> end_before OR (end_before IS NULL AND run_start > 0 AND start_time > run_start + 5e6)""",
    "only the last window of a run that ended is cut short, and it closes near the end": """
        FROM windows WHERE (end_time % 3e8 > 0) <> (last AND run_end IS NOT NULL)
            OR (last AND abs(end_time - run_end) > 4e6)""",
    "runs that die at once have no usage": "FROM windows WHERE run_end - run_start < 5e6",
    "usage is in order": """
        FROM windows WHERE NOT (average_usage.cpus BETWEEN 0 AND maximum_usage.cpus
            AND average_usage.memory BETWEEN 0 AND maximum_usage.memory AND page_cache_memory >= 0)
            OR cpu_usage_distribution <> list_sort(cpu_usage_distribution)
            OR len(cpu_usage_distribution) <> 11 OR len(tail_cpu_usage_distribution) <> 9""",
    "memory is assigned to all but the tasks inside an alloc": """
        FROM windows WHERE (assigned_memory = 0) <> (alloc_collection_id > 0)""",
    "a hosted task runs where its alloc instance does": """
        SELECT 1 FROM windows g WHERE alloc_collection_id > 0 AND NOT EXISTS (FROM windows h WHERE collection_type = 1
            AND (h.collection_id, h.instance_index, h.machine_id, h.step)
                = (g.alloc_collection_id, g.alloc_instance_index, g.machine_id, g.step)
            AND h.maximum_usage.memory >= g.maximum_usage.memory)""",
    "the peak reaches the limit just when a leak ends the run": """
        FROM windows WHERE (fullness >= 1) <> (last AND cause IS NOT DISTINCT FROM 'leak')""",
    "the leaks that failed are the runs that leaks ended, 40 minutes or more after the onset": """
        SELECT 1 FROM (FROM leaks WHERE failure_time IS NOT NULL) l
        FULL JOIN (FROM runs WHERE cause = 'leak') r USING (collection_id, instance_index, start_time)
        WHERE failure_time IS DISTINCT FROM r.end_time OR onset_time < start_time
            OR failure_time - onset_time < 2399e6""",
    "a crash loop's failures are in the trace": """
        FROM crash_loops c WHERE failures > (SELECT count(*) FROM traced_runs r
            WHERE (r.collection_id, r.instance_index) = (c.collection_id, c.instance_index) AND outcome = 'fail'
                AND end_time BETWEEN first_failure_time AND last_failure_time)""",
    "a victim's culprit is another task, in an episode on its machine": """
        FROM victims v WHERE NOT EXISTS (FROM interference e WHERE e.machine_id = v.machine_id
            AND (e.collection_id, e.instance_index) = (culprit_collection_id, culprit_instance_index)
            AND (e.collection_id, e.instance_index) <> (v.collection_id, v.instance_index)
            AND v.start_time // 300_000_000 BETWEEN e.start_time // 300_000_000 AND (e.end_time - 1) // 300_000_000)""",
}


def load(folder: Path) -> duckdb.DuckDBPyConnection:
    database = duckdb.connect(config={"threads": 1})
    for table in TABLES:
        database.execute(f"CREATE TABLE {table} AS FROM read_parquet('{folder}/{table}-*.parquet')")
    for path in (folder / "truth").iterdir():
        database.execute(f"CREATE TABLE {path.stem} AS FROM read_parquet('{path}')")
    database.execute(VIEWS)
    return database


def value(database, query):
    return database.sql(query).fetchall()[0][0]


def distinct(database, column, table):
    return set(value(database, f"SELECT list(DISTINCT {column}) FROM {table}") or [])


def broken_rules(database):
    return [rule for rule, query in VIOLATIONS.items() if value(database, f"SELECT count(*) FROM ({query})")]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    simulate(folder, tasks=1200, hours=24, seed=1)
    return load(folder)


def test_the_trace_keeps_every_rule(cluster):
    assert broken_rules(cluster) == []


@settings(max_examples=8, deadline=None, derandomize=True, database=None)
@example(tasks=38, hours=1.75, seed=0)  # A noisy task restarts on its machine within a window.
@given(tasks=st.integers(1, 150), hours=st.floats(0.01, 6), seed=st.integers(0, 2**40))
def test_any_small_trace_keeps_every_rule(tmp_path_factory, tasks, hours, seed):
    folder = tmp_path_factory.mktemp("small")
    simulate(folder, tasks, hours, seed)
    assert broken_rules(load(folder)) == []


def test_zones_add_up_to_one_cluster(tmp_path, monkeypatch):
    monkeypatch.setattr(trace, "ZONE_TASKS", 200)
    summary = simulate(tmp_path, tasks=600, hours=2)
    database = load(tmp_path)
    assert (tmp_path / "instance_usage-000000000002.parquet").exists()
    assert broken_rules(database) == []
    assert value(database, "SELECT count(DISTINCT collection_id) FROM jobs") == summary.truth_rows["jobs"]
    assert summary.rows == {table: value(database, f"SELECT count(*) FROM {table}") for table in TABLES}


@pytest.mark.parametrize("seed", range(4))
def test_a_small_trace_shows_every_behaviour(tmp_path, seed):
    summary = simulate(tmp_path, tasks=200, hours=3, seed=seed)
    database = load(tmp_path)
    assert len(distinct(database, "behaviour", "runs")) == 10
    assert distinct(database, "cause", "runs") >= {"finished", "leak", "crash_loop", "flaky", "preempted", "job_ended"}
    assert value(database, "SELECT max(failures) FROM crash_loops") >= 10
    assert all(summary.truth_rows.values())


def test_a_day_has_the_whole_variety(cluster):
    assert distinct(cluster, "type", "instance_events") == set(range(11))
    assert distinct(cluster, "type", "machine_events") == {1, 2, 3}
    assert distinct(cluster, "priority", "instance_events") >= {25, 105, 117, 200, 360}
    assert len(distinct(cluster, "cause", "runs") - {None}) == 10
    assert len(distinct(cluster, "shape", "leaks")) == 4
    assert distinct(cluster, "ending", "crash_loops") >= {"recovered", "killed"}
    assert distinct(cluster, "whole_job", "crash_loops") == {True, False}
    assert value(cluster, "SELECT count(*) FROM leaks WHERE end_time IS NULL")
    assert value(cluster, "SELECT least(count(parent), count(predecessor), count(max_per_machine)) FROM job_lives")
    assert value(cluster, "SELECT count(*) / count(DISTINCT program) FROM job_lives") > 5
    assert value(cluster, "SELECT max(tasks) / median(tasks) FROM jobs") > 10
    assert 0.05 < value(cluster, "SELECT avg((cycles_per_instruction IS NULL)::INT) FROM instance_usage") < 0.3


def test_about_as_many_tasks_as_asked_for_are_live_from_the_start(cluster):
    assert 1100 < value(cluster, "SELECT count(*) FROM runs WHERE start_time = 0") < 1500
    assert 1000 < value(cluster, "SELECT count(*) / 288 FROM windows WHERE end_time % 3e8 = 0") < 1500


def test_services_are_busier_at_noon_than_at_midnight(cluster):
    cpu = "SELECT avg(average_usage.cpus) FROM windows JOIN jobs USING (collection_id) WHERE service AND "
    assert value(cluster, cpu + "step BETWEEN 120 AND 144") > 1.3 * value(cluster, cpu + "step < 24")


def test_usage_is_noisy_but_follows_on(cluster):
    correlation = """
        SELECT median(r) FROM (SELECT corr(a.average_usage.cpus, b.average_usage.cpus) AS r
        FROM windows a JOIN windows b USING (collection_id, instance_index, run_start)
        WHERE b.step = a.step + 1 GROUP BY collection_id, instance_index, run_start HAVING count(*) > 50)"""
    assert 0.4 < value(cluster, correlation) < 0.95


def test_being_near_the_limit_is_mostly_harmless(cluster):
    fails_soon = "coalesce(cause = 'leak' AND run_end - end_time < 1800e6, false)::INT"
    assert 0 < value(cluster, f"SELECT avg({fails_soon}) FROM windows WHERE fullness > 0.9 AND NOT last") < 0.15


def test_noisy_neighbours_raise_cpi_and_busy_ones_do_not(cluster):
    cluster.execute("""
        CREATE TEMP TABLE excess AS
        SELECT w.*, slowdown, cycles_per_instruction / median(cycles_per_instruction) FILTER (slowdown IS NULL)
            OVER (PARTITION BY program, platform_id) AS ratio
        FROM windows w JOIN job_lives USING (collection_id)
        JOIN (SELECT DISTINCT machine_id, platform_id FROM machine_events) USING (machine_id)
        LEFT JOIN victims USING (collection_id, instance_index, start_time)""")
    assert value(cluster, "SELECT median(ratio) FROM excess WHERE slowdown > 1") > 1.4
    assert value(cluster, "SELECT median(ratio / slowdown) FROM excess") == pytest.approx(1, abs=0.05)
    beside_busy = """
        SELECT median(ratio) FROM excess w JOIN busy_neighbours b USING (machine_id)
        WHERE w.end_time BETWEEN b.start_time + 1 AND b.end_time AND slowdown IS NULL"""
    assert value(cluster, beside_busy) < 1.05


def test_ids_and_requests_do_not_give_a_behaviour_away(tmp_path):
    simulate(tmp_path, tasks=20_000, hours=0.1)
    ranks = """
        SELECT max(greatest(abs(id - 0.5), abs(cpus - 0.5), abs(memory - 0.5))) FROM (
            SELECT avg(id) AS id, avg(cpus) AS cpus, avg(memory) AS memory FROM (
                SELECT behaviour, percent_rank() OVER (ORDER BY collection_id) AS id,
                    percent_rank() OVER (ORDER BY resource_request.cpus) AS cpus,
                    percent_rank() OVER (ORDER BY resource_request.memory) AS memory
                FROM instance_events JOIN jobs USING (collection_id) WHERE instance_index = 0 AND type = 3 AND time = 0)
            GROUP BY behaviour HAVING count(*) > 50)"""
    assert value(load(tmp_path), ranks) < 0.15


@pytest.mark.parametrize("json_lines", [False, True])
def test_the_seed_decides_every_byte(tmp_path, json_lines):
    def contents(name, seed):
        simulate(tmp_path / name, tasks=100, hours=1, seed=seed, json_lines=json_lines)
        return {path.name: path.read_bytes() for path in (tmp_path / name).rglob("*.*")}

    assert contents("first", 5) == contents("again", 5) != contents("other", 6)


def test_json_holds_the_same_rows_in_the_published_spelling(tmp_path):
    def spelled(item):
        if isinstance(item, dict):
            return {key: spelled(field) for key, field in item.items() if field is not None}
        if isinstance(item, list):
            return [spelled(element) for element in item]
        return str(item) if type(item) is int else item

    simulate(tmp_path / "parquet", tasks=100, hours=1)
    simulate(tmp_path / "json", tasks=100, hours=1, json_lines=True)
    for table in TABLES:
        rows = pq.read_table(tmp_path / "parquet" / f"{table}-000000000000.parquet").to_pylist()
        with gzip.open(tmp_path / "json" / f"{table}-000000000000.json.gz") as lines:
            assert [json.loads(line) for line in lines] == spelled(rows)
        times = [row.get("time", row.get("start_time")) for row in rows]
        assert table.startswith("machine") or times != sorted(times)


def test_columns_are_those_of_the_real_trace(tmp_path, traces):
    simulate(tmp_path, tasks=50, hours=1)
    real = traces / "google-2019"

    def schema(table):
        return pq.read_schema(tmp_path / f"{table}-000000000000.parquet")

    assert schema("machine_events") == pq.read_schema(real / "machines-parquet/machine_events-000000000000.parquet.gz")
    header = (real / "query-export/collection_events.csv").read_text().partition("\n")[0]
    assert schema("collection_events").names == header.split(",")
    for table in ("instance_events", "instance_usage"):
        with gzip.open(real / f"usage/{table}-000000000000.json.gz") as lines:
            assert set(json.loads(next(lines))) <= set(schema(table).names)


@pytest.mark.parametrize("name", ["", "notes.txt"])
def test_what_is_there_is_never_overwritten(tmp_path, name):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(ForeshockError, match=r"already holds files|File exists"):
        simulate(tmp_path / name)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize(
    ("name", "bad"), [("tasks", 0), ("tasks", 10**9), ("hours", 0), ("hours", float("nan")), ("seed", -1)]
)
def test_an_argument_out_of_range_is_named(tmp_path, name, bad):
    with pytest.raises(ForeshockError, match=f"{name} must be"):
        simulate(tmp_path / "new", **{name: bad})
    assert not (tmp_path / "new").exists()


def test_the_command_writes_a_trace_and_counts_its_rows(tmp_path):
    app = typer.Typer()
    app.command()(simulate_command)
    result = CliRunner().invoke(app, [str(tmp_path), "--tasks", "50", "--hours", "0.5", "--format", "json"])
    with gzip.open(tmp_path / "instance_usage-000000000000.json.gz") as lines:
        assert f"instance_usage {len(list(lines)):,} rows" in " ".join(result.output.split())
