"""`foreshock whatif`."""

import json
import sys
import textwrap
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from foreshock.whatif import Comparison, Price

MOST = 10**9


def whatif(
    cluster: Annotated[str | None, typer.Option(metavar="NAME", help="By default, the only one.")] = None,
    cap: Annotated[
        list[int] | None, typer.Option(metavar="N", min=0, max=MOST, help="Resubmit a failed task at most N times.")
    ] = None,
    backoff: Annotated[
        list[int] | None,
        typer.Option(metavar="SECONDS", min=1, max=MOST, help="Wait so long after a failure, doubling each time."),
    ] = None,
    lower_priority: Annotated[
        list[int] | None, typer.Option(metavar="N", min=1, max=MOST, help="Move to the free tier after N failures.")
    ] = None,
    stop_at_flag: Annotated[bool, typer.Option("--stop-at-flag", help="Give up a task in killer_tasks.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Price policies for tasks that keep failing, each on its own. Options may be repeated; none compares all kinds."""
    from foreshock import settings
    from foreshock import whatif as pricing
    from foreshock.connections import open_to_read
    from storage import clusters

    policies: list[pricing.Remedy] = [
        *map(pricing.Cap, cap or ()),
        *([pricing.StopAtFlag()] if stop_at_flag else []),
        *map(pricing.BackOff, backoff or ()),
        *map(pricing.Demote, lower_priority or ()),
    ]
    with open_to_read(settings.load()) as database:
        name = clusters.choose(clusters.names(database), cluster)
        comparison = pricing.whatif(database, name, policies or pricing.USUAL)
    if as_json:
        typer.echo(json.dumps(asdict(comparison), indent=2))
    elif comparison.failures:
        _print(comparison)
    else:
        typer.echo(f"No task of {comparison.cluster} has failed, so none of these policies would change anything.")


def _print(comparison: "Comparison") -> None:
    from foreshock.tabulation import write_table
    from storage.query import Answer, Shape

    typer.echo(
        f"{comparison.cluster}: {comparison.schedulings:,} schedulings and {comparison.failures:,} failures. The runs "
        f"that failed held {_hours(comparison.failed_cpu_hours)} CPU hours and "
        f"{_hours(comparison.failed_memory_hours)} memory hours.\n"
    )
    headings = ("tasks", "schedulings saved", "CPU h saved", "memory h saved", "finishes lost")
    columns: list[tuple[str, Shape]] = [("policy", "text")]
    columns += [(heading, "number") for heading in headings]
    rows = (
        (
            price.policy,
            f"{price.tasks_affected:,}",
            f"{price.schedulings_saved:,} {_share(price.schedulings_saved, comparison.schedulings)}",
            f"{_hours(price.cpu_hours_saved)} {_share(price.cpu_hours_saved, comparison.failed_cpu_hours)}",
            f"{_hours(price.memory_hours_saved)} {_share(price.memory_hours_saved, comparison.failed_memory_hours)}",
            f"{price.tasks_lost:,}",
        )
        for price in comparison.prices
    )
    write_table(Answer(columns, rows), sys.stdout)
    effects = [f"{price.policy}: {said}." for price in comparison.prices if (said := _other_effects(price))]
    for title, lines in (("Other effects", effects), ("Assumptions", comparison.assumptions)):
        if lines:
            typer.echo(f"\n{title}:")
        for line in lines:
            typer.echo(textwrap.fill(line, 110, initial_indent="  - ", subsequent_indent="    "))


def _other_effects(price: "Price") -> str:
    delay = f", by a median of {price.median_delay_s:,.0f} s" if price.median_delay_s else ""
    effects = {
        f"prevents {_hours(price.cpu_hours_forgone)} CPU hours of runs that did not fail": price.cpu_hours_forgone,
        f"gives up {price.tasks_running:,} task(s) still running at the end": price.tasks_running,
        f"delays {price.tasks_delayed:,.0f} task(s) that finished{delay}": round(price.tasks_delayed),
        f"moves {_hours(price.cpu_hours_demoted)} CPU hours and {_hours(price.memory_hours_demoted)} memory hours of "
        "failed runs to the free tier": price.cpu_hours_demoted or price.memory_hours_demoted,
    }
    return "; ".join(effect for effect, amount in effects.items() if amount)


def _hours(hours: float) -> str:
    return f"{hours:,.1f}" if hours >= 1 else f"{hours:.2g}"


def _share(part: float, whole: float) -> str:
    return f"({part / whole if whole else 0:.1%})".rjust(8)
