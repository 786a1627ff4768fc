from storage.database import Database
from tests.stored import store
from tests.story import Story

RUNS = 500


def rows_read(plan):
    own = plan["Actual Rows"] + plan.get("Rows Removed by Filter", 0) + plan.get("Rows Removed by Join Filter", 0)
    return own * plan["Actual Loops"] + sum(map(rows_read, plan.get("Plans", ())))


def test_the_runs_of_a_crash_loop_cost_no_more_than_others(database_url):
    story = Story().crash(RUNS)
    for task in range(1, 20 * RUNS):
        story.start(task)
    store(database := Database(database_url), story)
    with database.connect() as connection:
        connection.execute("analyze; set enable_hashjoin = off; set enable_mergejoin = off")  # as on a large cluster
        query = "select count(*), count(outcome) from attempts"
        assert connection.execute(query).fetchone() == (21 * RUNS - 1, RUNS)
        [[explained]] = connection.execute(f"explain (analyze, format json) {query}").fetchone()
    assert rows_read(explained["Plan"]) < RUNS**2 / 2
