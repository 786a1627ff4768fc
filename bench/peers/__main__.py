"""Runs Foreshock and its peers in turn, on the same Kafka topic, and checks that they store the same."""

from pathlib import Path
from typing import Annotated

import typer
from confluent_kafka.admin import NewTopic

from bench import rig
from bench.peers import agreement, turns
from bench.peers.topic import CLUSTER, lines, publish, some_owners
from bench.peers.turns import PARTITIONS, Memory, Turn
from records.admin import Admin
from tests.sites import Site

PEERS = {
    "quix": ("Quix Streams", "quix_app"),
    "faust": ("Faust, a record at a time", "faust_app"),
    "bare": ("Quix feeding Foreshock's step", "quix_bare"),
}
FEWEST_TASKS_FOR_MEMORY = 100_000
"""With fewer, what a worker needs for one batch outweighs its state."""

CAVEATS = """\
What favours the peers: the topic is keyed by owner and in order, so they need not sort, regroup or drop repeats.
They store at least once, never free their state, and leave out aggregates, alerts, crash loops, rescores of siblings,
training examples and the machines step. Foreshock does all of that.
"Quix feeding Foreshock's step" is a floor and no usable program: it keeps no durable state."""

SCORED_SHARE = """select avg((risk is not null)::int)::float8 from (
    select cluster, risk from foreshock_data.task_events union all select cluster, risk from foreshock_data.usage
    union all select cluster, risk from foreshock_data.job_events) records where cluster = %s"""


def main(
    trace: Annotated[Path | None, typer.Argument(help="By default, a simulated cluster.")] = None,
    tasks: Annotated[int, typer.Option(help="Live tasks of the simulated cluster.")] = 1_000_000,
    windows: Annotated[int, typer.Option(help="Its length, in windows of 5 minutes.")] = 12,
    faust_records: Annotated[int, typer.Option(help="Faust gets a few whole owners, with so many records.")] = 10_000,
    peers: Annotated[str, typer.Option(help="Which to run, or 'none'.")] = ",".join(PEERS),
) -> None:
    """Do the same job with Foreshock, Quix Streams and Faust, and compare their CPU and their rows.

    Install Foreshock's `bench` extra. Or, to keep the versions of constraints.txt, which Quix Streams does not allow,
    give it a folder of its own: pip install --target ~/.cache/foreshock/bench/quix quixstreams
    """
    chosen = [] if peers == "none" else peers.split(",")
    if unknown := set(chosen) - set(PEERS):
        raise typer.BadParameter(f"there is no peer {', '.join(unknown)}: choose from {', '.join(PEERS)}")
    if set(chosen) - {"faust"}:
        print(f"Quix Streams {turns.quix_version()}")
    source = trace or rig.simulated(tasks, windows)
    for converted in (rig.warm_up_trace(), source):
        next(lines(converted))
    with rig.scratch_site() as site:
        ours, memory = turns.foreshock(site, source)
        late, rejects = site.rows("select late, rejects from intake_counts where cluster = %s", CLUSTER)[0]
        scored = site.value(SCORED_SHARE, CLUSTER)
        print(f"{source.name}: {ours.records:,} records, {scored:.0%} scored, {late:,} late, {rejects:,} rejected.")
        _print_foreshock(ours, memory, 0 if trace else tasks)
        done, checks = {"Foreshock": ours}, {}
        for name in chosen:
            title, module = PEERS[name]
            whole = name != "faust"
            topic, count = (f"{site.prefix}.records", ours.records) if whole else _sample(site, source, faust_records)
            done[title] = turn = turns.peer(site, name, module, topic, count)
            sample = "" if whole else f" It got {count:,} records, {site.value(SCORED_SHARE, name):.0%} scored."
            checks[title] = agreement.compare(site, name, count, whole)
            verdict = "agree" if all(check.passed for check in checks[title]) else "DO NOT agree"
            print(f"{title}: {turn.rate:,.0f} records per CPU second, and its rows {verdict}.{sample}", flush=True)
            site.run("db", "drop", name)
    _print_turns(done)
    if checks:
        _print_checks(checks)
    if failed := [f"{title} ({check.what})" for title, found in checks.items() for check in found if not check.passed]:
        raise SystemExit(f"The outputs do not agree: {'; '.join(failed)}.")


def _sample(site: Site, trace: Path, records: int) -> tuple[str, int]:
    admin, topic = Admin(site.broker()), f"{site.prefix}.sample"
    admin.client.create_topics([NewTopic(topic, PARTITIONS)])[topic].result()
    return topic, publish(site.kafka, topic, PARTITIONS, some_owners(trace, records), "none")  # Faust lacks LZ4


def _print_foreshock(turn: Turn, memory: Memory, running: int) -> None:
    for name, work_s in turn.work_s.items():
        print(f"Foreshock's {name}: {work_s:.1f} s, {turn.records / work_s:,.0f} records per CPU second.")
    print(f"Worker's memory: {memory.peak_mib:,.0f} MiB at its peak, {memory.idle_mib:,.0f} MiB warmed up and idle.")
    for tasks, which in ((memory.tasks, "in state, ended ones included"), (running, "running")):
        if tasks >= FEWEST_TASKS_FOR_MEMORY:
            gib = (memory.peak_mib - memory.idle_mib) / 1024 / (tasks / 1e6)
            print(f"  Beyond idle: {gib:.2f} GiB per million tasks {which} ({tasks:,}).", flush=True)


def _print_turns(done: dict[str, Turn]) -> None:
    ours, rows = done["Foreshock"], []
    for title, turn in done.items():
        servers = [f"{turn.servers_s[name]:.1f}" if name in turn.servers_s else "-" for name in rig.SERVERS]
        speed = [f"{sum(turn.work_s.values()):.1f}", f"{turn.rate:,.0f}", f"{ours.rate / turn.rate:.2f}x"]
        rows.append([title, f"{turn.records:,}", *speed, f"{turn.start_up_s:.1f}", *servers, f"{turn.wall_s:.0f}"])
    header = ["", "Records", "Python CPU s", "Per CPU s", "Foreshock's lead", "Start-up CPU s"]
    rig.print_table([*header, *(f"{name} CPU s" for name in rig.SERVERS), "Wall s"], rows)
    print(f"Python's CPU leaves out start-up. A peer's wall time includes it. {rig.load()}\n{CAVEATS}")


def _print_checks(checks: dict[str, list[agreement.Check]]) -> None:
    cells: dict[str, dict[str, str]] = {}
    for title, found in checks.items():
        for check in found:
            cells.setdefault(check.what, {})[title] = check.found + ("" if check.passed else " FAILED")
    rows = [[what, *(found.get(title, "-") for title in checks)] for what, found in cells.items()]
    rig.print_table(["Agreement with Foreshock", *checks], rows)
    print(agreement.TERMS)


if __name__ == "__main__":
    rig.run(main)
