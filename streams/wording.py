"""What an alert says: which job, how many tasks, why, and what to do."""

from typing import Any

from records.schema import MINUTE_US
from records.wording import cause, counted
from streams.layout import URGENT_MINUTES
from streams.ledger import Report
from streams.troubles import Trouble

LISTED_JOBS = 10


def report_job(trouble: Trouble, now_us: int) -> Report:
    facts = {name: value for name, value in trouble.facts.items() if value is not None}
    evidence: dict[str, Any] = facts | {"sample_tasks": list(trouble.named)}
    who = f"{counted(trouble.tasks, 'task')} of job {trouble.job}"
    one = trouble.tasks == 1
    if trouble.kind == "crash_loop":
        hours = facts.get("wasted_task_hours")
        waste = f", wasting {duration(hours * 60)} of run time" if hours else ""
        summary = (
            f"{who} {'is' if one else 'are'} in a crash loop: {facts['failures']:,} failures so far{_cause(facts)}"
            f"{waste}. Restarting is not helping: read the logs of the last failure, then fix or stop the job."
        )
        minor = facts.get("tier") in ("free", "batch") and trouble.tasks < 10
        return Report("warning" if minor else "critical", trouble.tasks, summary, evidence)
    if trouble.kind == "memory_exhaustion":
        minutes = max(facts["minutes_left"] - (now_us - evidence.pop("measured_us")) / MINUTE_US, 0)
        evidence["minutes_left"] = round(minutes, 1)
        level = f" is at {facts['memory_share']:.0%} of it and" if "memory_share" in facts else ""
        summary = (
            f"{who} {'is' if one else 'are'} growing towards the memory limit: {'it' if one else 'one'}{level} "
            f"has about {duration(max(minutes, 1))} left. Raise the limit, or restart before then and look for a leak."
        )
        return Report("critical" if minutes <= URGENT_MINUTES else "warning", trouble.tasks, summary, evidence)
    summary = (
        f"{who} {'is' if one else 'are'} likely to fail (risk {min(facts['risk'], 0.99):.0%}): {_why(facts)}. "
        f"{'Look at the failed runs' if facts['failures'] else 'Check the job'} before more work is lost."
    )
    return Report("warning", trouble.tasks, summary, evidence)


def report_owner(owner: str, troubles: list[Trouble], now_us: int) -> Report:
    """Describes `failure_risk` across several jobs, with the evidence of the largest."""
    troubles = sorted(troubles, key=lambda trouble: (-trouble.most_tasks, trouble.job))
    tasks, facts = sum(trouble.most_tasks for trouble in troubles), report_job(troubles[0], now_us).evidence
    summary = (
        f"{counted(tasks, 'task')} in {counted(len(troubles), 'job')} of {owner} are failing or likely to. "
        f"In job {troubles[0].job}, {_why(facts)}. Look for a cause that the jobs share."
    )
    jobs = {"jobs": len(troubles), "sample_jobs": [trouble.job for trouble in troubles[:LISTED_JOBS]]}
    return Report("warning", tasks, summary, facts | jobs)


def farewell(kind: str, subject_type: str, subject: str, how: str) -> str:
    """`how` is quiet, ended, looping or merged."""
    who = f"job {subject}" if subject_type == "job" else f"the jobs of {subject}"
    quiet = {
        "failure_risk": f"No task of {who} has had a high risk lately.",
        "crash_loop": f"The crash loop of {who} has stopped.",
        "memory_exhaustion": f"No task of {who} is growing towards its memory limit any more.",
    }
    return {
        "quiet": quiet[kind],
        "ended": f"Job {subject} has ended.",
        "looping": f"Job {subject} is now in a crash loop, which has an alert of its own.",
        "merged": f"Job {subject} is now part of one alert for all of its owner's jobs.",
    }[how]


def _why(facts: dict[str, Any]) -> str:
    for scope in ("job", "program", "owner"):
        if (share := facts.get(f"{scope}_failure_share", 0)) >= 0.2:
            return f"{share:.0%} of the {scope}'s latest runs failed{_cause(facts)}"
    if facts.get("memory_share", 0) >= 0.8:
        return f"memory is at {facts['memory_share']:.0%} of the limit"
    if facts["failures"]:
        return f"it has had {counted(facts['failures'], 'failure')}{_cause(facts)}"
    return "runs like these have mostly failed before"


def _cause(facts: dict[str, Any]) -> str:
    last = cause(facts.get("last_reason", "")[:200], facts.get("last_exit_code"))
    return f" (last: {last})" if last else ""


def duration(minutes: float) -> str:
    if minutes < 1:
        return counted(round(minutes * 60), "second")
    return counted(round(minutes), "minute") if minutes < 120 else counted(round(minutes / 60), "hour")
