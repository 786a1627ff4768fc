"""The summary that ends a run."""

import shlex

from storage.summary import Summary


def describe(cluster: str, summary: Summary, elapsed_s: float) -> str:
    predictions = f"{summary.scored_attempts:,} starts scored, {summary.forecasts:,} windows forecast"
    lines = {
        "records": _total(summary.records),
        "rejects": f"{summary.rejects:,}",
        "attempts": _total(summary.attempts),
        "predictions": f"{predictions}; the model is now {summary.model}" if summary.model else "off",
        "alerts": _total(summary.alerts),
    }
    if summary.lacks_cpi:
        lines["no CPI"] = "the source has usage but no CPI, so interference cannot be seen and raises no alert"
    if summary.gaps:
        lines["DATA LOST"] = "Kafka deleted input that was still needed: see the `gaps` view"
    view = "rejects" if summary.rejects else "attempts"
    literal = cluster.replace("'", "''")
    query = f"select * from {view} where cluster = '{literal}' limit 10"
    argument = f'"{query}"' if shlex.quote(cluster) == cluster else shlex.quote(query)
    return "\n".join(
        [
            f"Cluster {cluster}, after {elapsed_s:.0f} s:",
            *(f"  {name:<13}{text}" for name, text in lines.items()),
            "Next:",
            f"  foreshock alerts --cluster {shlex.quote(cluster)}",
            f"  foreshock sql {argument}",
        ]
    )


def _total(counts: dict[str, int]) -> str:
    parts = ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)
    return f"{sum(counts.values()):,}" + (f" ({parts})" if parts else "")
