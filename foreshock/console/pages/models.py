"""How past predictions turned out, each beside a plain rule."""

from dataclasses import dataclass

from flask import Blueprint, render_template

from foreshock.console.answers import ask
from foreshock.console.cluster import choose_cluster
from foreshock.console.reader import Row, query
from foreshock.report import figures as f
from foreshock.report.chart import Figure
from foreshock.report.wording import percent

pages = Blueprint("models", __name__)

DAYS = 7
FEWEST_FAILURES = 20
"""With fewer, the page does not say which is better."""
LEVEL_WITHIN = 0.02

_CLOCK = "(SELECT clock FROM clusters WHERE cluster = {cluster})"

QUALITY = query(
    "prediction-quality",
    f"""
    SELECT day, scope, sum(scored)::bigint AS scored, sum(ended)::bigint AS ended, sum(failed)::bigint AS failed,
        sum(flagged)::bigint AS flagged, sum(hits)::bigint AS hits,
        sum(rule_flagged)::bigint AS rule_flagged, sum(rule_hits)::bigint AS rule_hits,
        sum(mean_risk * ended) AS expected_failures
    FROM prediction_quality WHERE cluster = {{cluster}} AND day > {{today}}::date - {DAYS}
    GROUP BY day, scope ORDER BY day DESC, scope DESC LIMIT {{rows}}
    """,
    survey=True,
)
FORECASTS = query(
    "forecast-quality",
    f"""
    WITH windows AS (
        SELECT job, task, time, start_time, cpu_avg, memory_peak, NULL::real AS next_cpu, NULL::real AS next_memory
        FROM usage WHERE cluster = {{cluster}} AND time > {_CLOCK} - interval '1 hour'
        UNION ALL
        SELECT job, task, time, NULL, NULL, NULL, next_cpu_avg, next_memory_peak FROM predictions
        WHERE cluster = {{cluster}} AND kind = 'window' AND time > {_CLOCK} - interval '1 hour'
    ), pairs AS (
        SELECT max(cpu_avg) AS cpu, max(memory_peak) AS memory,
            max(next_cpu) AS next_cpu, max(next_memory) AS next_memory,
            lead(max(cpu_avg)) OVER life AS cpu_then, lead(max(memory_peak)) OVER life AS memory_then,
            lead(max(start_time)) OVER life = time AS follows
        FROM windows GROUP BY job, task, time WINDOW life AS (PARTITION BY job, task ORDER BY time)
    )
    SELECT measure, count(*) AS windows, avg(abs(forecast - actual)) AS error, avg(abs(last - actual)) AS rule_error
    FROM pairs, LATERAL (
        VALUES ('cpu', next_cpu, cpu, cpu_then), ('memory', next_memory, memory, memory_then)
    ) each (measure, forecast, last, actual)
    WHERE follows AND forecast + last + actual IS NOT NULL GROUP BY measure
    UNION ALL
    SELECT 'cpi', count(*), avg(abs(predicted_cpi - cpi)), avg(abs(last_cpi - cpi)) FROM cpi_predictions
    WHERE cluster = {{cluster}} AND time > {_CLOCK} - interval '1 hour'
        AND cpi + last_cpi IS NOT NULL HAVING count(*) > 0
    """,
    survey=True,
)
INTERFERENCE = query(
    "interference-quality",
    f"""
    SELECT count(*) AS windows, count(*) FILTER (WHERE interfered) AS slowed,
        avg(interfered::int) FILTER (WHERE predicted) AS precision,
        avg(predicted::int) FILTER (WHERE interfered) AS recall,
        avg((predicted = interfered)::int) AS accuracy, avg((NOT interfered)::int) AS rule_accuracy
    FROM interference_predictions
    WHERE cluster = {{cluster}} AND time > {_CLOCK} - interval '6 hours'
        AND interfered IS NOT NULL HAVING count(*) > 0
    """,
    survey=True,
)
HISTORY = query(
    "model-history",
    "SELECT time, model, cause FROM model_history WHERE cluster = {cluster} ORDER BY time DESC NULLS LAST LIMIT {rows}",
    rows=8,
)


@dataclass(frozen=True)
class Score:
    flagged: int
    hits: int
    failed: int

    @classmethod
    def of(cls, rows: list[Row], prefix: str = "") -> "Score":
        return cls(*(sum(row[name] for row in rows) for name in (f"{prefix}flagged", f"{prefix}hits", "failed")))

    @property
    def precision(self) -> float | None:
        return self.hits / self.flagged if self.flagged else None

    @property
    def recall(self) -> float | None:
        return self.hits / self.failed if self.failed else None

    @property
    def f1(self) -> float:
        return 2 * self.hits / (self.flagged + self.failed or 1)


def standing(model: Score, rule: Score) -> str:
    if model.failed < FEWEST_FAILURES:
        return "unknown"
    return "level" if abs(model.f1 - rule.f1) < LEVEL_WITHIN else "better" if model.f1 > rule.f1 else "worse"


@pages.get("/models")
def models() -> str:
    cluster = choose_cluster()
    about = {"cluster": cluster.name, "today": cluster.seen.date()}
    quality, forecasts, interference = (ask(each, **about) for each in (QUALITY, FORECASTS, INTERFERENCE))
    scopes = {scope: [row for row in quality.rows if row["scope"] == scope] for scope in ("task", "job")}
    scores = {scope: (Score.of(rows), Score.of(rows, "rule_")) for scope, rows in scopes.items()}
    return render_template(
        "models.html",
        quality=quality,
        forecasts=forecasts,
        interference=interference,
        history=ask(HISTORY, **about),
        scores=scores,
        standing=standing(*scores["task"]),
        figures={scope: model.failed and _compared(model, rule) for scope, (model, rule) in scores.items()},
        Score=Score,
        days=DAYS,
    )


def _compared(model: Score, rule: Score) -> Figure:
    measures, traces = ["Warnings that came true", "Failures warned of"], []
    for name, score, colour in (("Model", model, f.BLUE), ("Plain rule", rule, f.GREY)):
        shares = [score.precision, score.recall]
        labels = ["none" if share is None else percent(share) for share in shares]
        traces.append(f.labelled(f.columns(name, measures, [share or 0 for share in shares], colour), labels))
    y = f.axis("", tickformat=".0%", hoverformat=".1%", range=[0, 1.1])
    return f.figure("", traces, f.category_axis("", measures), y, height=250)
