"""`foreshock watch slurm`."""

import time
from typing import Annotated

from typer import Option

from foreshock.commands import options


def slurm(
    cluster: Annotated[str, Option(metavar="NAME", help="The name to store it under.")] = "slurm",
    history_days: Annotated[
        int, Option(min=0, max=365, help="Past days to load and learn from, the first time. They page nobody.")
    ] = 14,
    partition: Annotated[list[str] | None, Option(metavar="NAME", help="Watch only these. By default, all.")] = None,
    account: Annotated[list[str] | None, Option(metavar="NAME", help="Watch only these. By default, all.")] = None,
    poll_seconds: Annotated[int, Option(min=1, max=60, help="How often to ask sacct.")] = 30,
    sstat_seconds: Annotated[
        int, Option(min=0, help="How often to measure a running job with sstat. With 0, never.")
    ] = 300,
    alone: options.Alone = False,
    probe_address: options.ProbeAddress = None,
) -> None:
    """Watch a Slurm cluster's jobs until interrupted, with sacct and sstat. It only reads."""
    from foreshock.watching import watch
    from replay.collectors.outlet import Outlet
    from replay.collectors.slurm.collector import DAY_S, Collector
    from replay.collectors.slurm.commands import Scope, check

    def collect(outlet: Outlet) -> None:
        scope = Scope(tuple(partition or ()), tuple(account or ()))
        Collector(outlet, scope, history_days * DAY_S, sstat_seconds, time.time()).run(poll_seconds)

    check()
    watch(cluster, collect, alone, probe_address)
