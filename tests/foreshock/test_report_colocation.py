"""The daily profile and the report's colocation part."""

from datetime import UTC, datetime
from math import nan

import plotly.graph_objects as go
import pytest

from foreshock.report.sections import SECTIONS
from foreshock.report.survey import survey
from records.results import TENANT
from storage import clusters, partitioning, tables
from storage.database import Database
from tests.bypass import Bypass
from tests.sites import new_database

NOON = datetime(2018, 1, 1, 12, tzinfo=UTC)


@pytest.fixture(scope="module")
def database(postgres):
    with new_database(postgres) as url:
        yield (database := Database(url))
        database.engine.dispose()


@pytest.fixture(scope="module")
def day(database, tmp_path_factory):
    """A container uses 1 core, but 3 at 11:00 and none at 5:00. A batch instance uses 8 from 2:30 to 5:00."""
    folder, times = tmp_path_factory.mktemp("day"), range(0, 86_400, 300)
    files = {
        "machine_meta": ["m_1,0,1,1,10,100,USING"],
        "machine_usage": [f"m_1,{time},{70 if time // 3600 == 6 else 22},90,,,1,1,1" for time in times],
        "container_meta": ["c_1,m_1,0,app_1,started,400,400,10"],
        "container_usage": [f"c_1,m_1,{time},{ {11: 75, 5: 0}.get(time // 3600, 25) },50,,,,1,1,1" for time in times],
        "batch_instance": ["ins_1,M1,j_1,1,Terminated,9000,18000,m_1,1,1,800,900,20,20"],
    }
    for name, rows in files.items():
        (folder / f"{name}.csv").write_text("\n".join(rows))
    bypass = Bypass(database, "day", partitions=2)
    with database.engine.begin() as connection:
        connection.execute(tables.clusters.update().values(source="alibaba-2018", timezone="Asia/Shanghai"))
    bypass.publish_trace(folder)
    bypass.finish()
    return bypass


def panels(database, name):
    found = survey(database, name, [section for section in SECTIONS if section.part == "Colocation"])
    return {panel.title: panel for _, panels in found.sections for panel in panels}


def findings(found):
    return " ".join(said for panel in found.values() for said in panel.findings)


def test_a_long_window_counts_in_the_local_hours_in_which_it_was_used(day):
    hours = day.view("daily_profile").set_index("hour").sort_index()
    assert hours["offline_cpu"].tolist() == pytest.approx([0, 0, 4, 8, 8] + [0] * 19)
    assert hours.loc[3, ["task_cpu_share", "task_memory_share"]].tolist() == pytest.approx([0.9, 0.25])
    assert hours.loc[6, ["machine_cpu_share", "machine_memory_share"]].tolist() == pytest.approx([0.7, 0.9])
    assert set(hours["bottleneck"]) == {"memory"}


def test_the_report_gives_the_peaks_and_the_bottleneck_and_says_that_there_is_no_cpi(database, day):
    found = panels(database, "day")
    for expected in (
        "The CPU of online tasks peaks at 11:00 (3 cores) and is lowest at 05:00 (0 cores), Asia/Shanghai time.",
        "The CPU of whole machines peaks at 06:00 (70%)",
        "24% of the CPU and 90% of the memory",
        "Memory is the bottleneck",
    ):
        assert expected in findings(found)
    for title in ("Predicted CPI", "Predicted interference"):
        assert not found[title].figures and "the source has no CPI" in found[title].missing[0]


def test_predictions_stand_beside_their_rules(database, day):
    tenants = {"job": [*"abcd"], "task": [*"abcd"], "online": [True] * 4, "cpi": [1, 1, 2, 2], "cpi_norm": [1] * 4}
    tenants |= {"cpi_threshold": [1.5] * 4, "last_cpi": [1, 1, 1, 4], "predicted_cpi": [1.5, 1.5, 1.5, nan]}
    tenants |= {"interference_score": [0.1, 0.9, 0.9, 0.9]}
    window = {f"tenant_{name}": tenants.get(name, [nan] * 4) for name in TENANT.names}
    window |= {"machine": "m_1", "time": NOON, "tasks": 5, "online_tasks": 4, "judged_tasks": 4, "victims": 2}
    alert = {"severity": "warning", "opened_at": NOON, "changed_at": NOON, "evidence": {}, "cluster": "noisy"}
    alerts = [
        alert
        | {"id": str(tasks), "kind": "interference", "subject": f"machine/{name}", "tasks": tasks, "summary": said}
        for tasks, name, said in ((1, "m_1", "Few."), (2, "m_1", "Many."), (3, "m_2", "Most."))
    ]
    cluster = clusters.ensure(database, "noisy", "live", "UTC", 1)
    partitioning.add_day(database, tables.machine_windows, cluster.id, NOON.date())
    with database.engine.begin() as connection:
        connection.execute(tables.machine_windows.insert(), window | {"cluster": "noisy"})
        connection.execute(tables.alerts.insert(), alerts)
    found = panels(database, "noisy")
    for expected in (
        "shared the machine in 100% of the machines' windows. CPI was well above its norm in 50% of the 4 windows",
        "Over 3 windows, predicted CPI has a mean squared error of 0.25, against 0.333 for the task's last value",
        "finds 100% of the windows that were interfered with, and its precision is 66.7%. Its accuracy is 75%, against "
        "50% for always saying no.",
        "3 interference alerts opened on 2 machines. On m_1, which had 2: “Many.”",
    ):
        assert expected in findings(found)
    for figure in (go.Figure(figure) for panel in found.values() for figure in panel.figures):
        assert figure.data and figure.layout.xaxis.title.text and figure.layout.yaxis.title.text
