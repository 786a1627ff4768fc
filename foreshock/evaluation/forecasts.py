"""The LSTM's forecasts and its bound on peak memory, against the windows that followed.

A window is scored if its task has had 10, and the next follows with no gap. `error_ratio` is the mean absolute error
over that of repeating the last value. `coverage` is over windows that 6 more follow with no gap, and `bound_over_peak`,
the sum of the bounds over that of the true peaks, shows what it costs.
"""

import pandas as pd

from foreshock.evaluation import plots
from foreshock.evaluation.recording import Recording
from foreshock.evaluation.section import OURS, Section, share, table
from models.forecast import HISTORY_WINDOWS, HORIZON_WINDOWS
from records.schema import MEASURES

HEADLINE = ["cpu_avg", "cpu_peak", "memory_avg", "memory_peak"]
_STEPS = range(1, HORIZON_WINDOWS + 1)


def forecasts(recording: Recording) -> Section:
    section, series = Section("forecasts", "Usage forecasts"), recording.series
    following = series.groupby("task")[["start_us", *MEASURES]].shift(-1)
    continued = following["start_us"] == series["time_us"]
    full_history = series.groupby("task").cumcount() >= HISTORY_WINDOWS - 1
    scored = continued & full_history & (series["start_us"] >= recording.from_us)
    if not scored.any():
        return section.lacking(f"no task has more than {HISTORY_WINDOWS} usage windows by the scored period")
    rows, actual = series[scored], following[scored]
    errors = {name: _errors(rows[name], rows[f"next_{name}"], actual[name]) for name in MEASURES}
    errors = {name: found for name, found in errors.items() if found["windows"]}
    mean = pd.Series([errors[name]["error_ratio"] for name in HEADLINE if name in errors], dtype=float).mean()
    section.tables["errors"] = table(errors | {"mean of CPU and memory": {"error_ratio": mean}})
    section.notes.append("Mean absolute errors of the next window. A ratio below 1 beats repeating the last value.")
    if absent := [name for name in MEASURES if name not in errors]:
        section.lacking(f"{', '.join(absent)}, which the trace lacks")
    peak = series["memory_peak"].fillna(series["memory_avg"])
    ahead = pd.concat([peak.shift(-step).where(continued.shift(1 - step, fill_value=False)) for step in _STEPS], axis=1)
    highest = ahead.max(axis=1, skipna=False)[scored & series["memory_bound"].notna()].dropna()
    if len(highest):
        bounds = {OURS: series["memory_bound"], "rule: last peak": peak, "rule: last peak + 10%": 1.1 * peak}
        section.tables["memory_bound"] = table({name: _cover(bound, highest) for name, bound in bounds.items()})
        section.notes.append(
            f"The bound should cover peak memory over the next {HORIZON_WINDOWS} windows 95% of the time."
        )
    longest = rows["task"] == rows["task"].mode()[0]
    for name in (name for name in ("cpu_avg", "memory_avg") if name in errors):
        forecast = rows[f"next_{name}"]
        section.figures += [
            plots.forecast_series(name, rows["time_us"][longest], forecast[longest], actual[name][longest]),
            plots.forecast_against_actual(name, forecast, actual[name]),
        ]
    return section


def _errors(last: pd.Series, forecast: pd.Series, actual: pd.Series) -> dict[str, float]:
    """A window with no forecast counts as repeating the last value."""
    plain = (last - actual).abs().dropna()
    error = (forecast.fillna(last) - actual).abs()[plain.index]
    return {
        "windows": len(plain),
        "error": error.mean(),
        "last_value_error": plain.mean(),
        "error_ratio": share(error.sum(), plain.sum()),
    }


def _cover(bound: pd.Series, highest: pd.Series) -> dict[str, float]:
    """Compares in float32, as the bound is made, so that memory that stays level is covered by its own value."""
    bound, highest = bound[highest.index].astype("float32"), highest.astype("float32")
    covered = (highest <= bound).mean()
    return {"windows": len(highest), "coverage": covered, "bound_over_peak": share(bound.sum(), highest.sum())}
