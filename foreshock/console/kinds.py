"""What the console says of each kind of alert."""

from dataclasses import dataclass

from foreshock.console.formats import words


@dataclass(frozen=True)
class Kind:
    """`charts` are the parts of its task's or its machine's history that show the trouble."""

    title: str
    steps: tuple[str, ...]
    charts: tuple[str, ...] = ()


KINDS = {
    "crash_loop": Kind(
        "Crash loop",
        (
            "Open one of the tasks, and read the logs of its last failed run.",
            "If the loop began with a release or a change of settings, roll that back.",
            "If there is no quick fix, stop the job. Every restart wastes what it holds.",
        ),
        ("timeline",),
    ),
    "memory_exhaustion": Kind(
        "Running out of memory",
        (
            "Open one of the tasks, and see how its memory has grown.",
            "Raise the limit, or restart the task at a moment of your choice before it is killed.",
            "If memory grows steadily whatever the load, look for a leak.",
        ),
        ("memory",),
    ),
    "failure_risk": Kind(
        "Likely to fail",
        (
            "Look at the runs that have failed so far. A shared reason or machine points to the cause.",
            "Tell the owner, who may want to save the work or stop it early.",
            "If such failures are expected here, mute this kind for the job, owner or tier in the settings.",
        ),
        ("timeline", "risk"),
    ),
    "stuck_pending": Kind(
        "Cannot start",
        (
            "Read the reason that the cluster gives.",
            "If it is about an image or settings, check the image's name, the login and what the settings refer to.",
            "If no machine fits, lower the request, loosen the constraints or add capacity.",
        ),
        ("timeline",),
    ),
    "interference": Kind(
        "Slowed by a neighbour",
        (
            "Start with the first suspect, whose usage follows the slowdown most closely.",
            "Cap its CPU, or move it to another machine. Offline (batch) work is usually the cheapest to move.",
            "If the slowdown stays, try the next suspect, or move the victims.",
        ),
        ("slowdown", "cpu"),
    ),
    "machine_failures": Kind(
        "Failing machine",
        (
            "Keep new work off the machine, and drain it.",
            "Read its system logs for faults of memory, disks, the network or the kernel.",
            "Return it to service only when the cause is known.",
        ),
    ),
    "source_silent": Kind(
        "No news from the cluster",
        (
            "Check that `foreshock watch` is running for this cluster, and read its log.",
            "Check that it can still reach the cluster and Kafka, and that its login has not expired.",
            "Until it is back, no other alert opens or resolves. Watch the cluster by other means.",
        ),
    ),
}


def kind(name: str) -> Kind:
    """A newer worker may raise a kind that this console does not know."""
    return KINDS.get(name) or Kind(words(name), ("Read the evidence, and look at what it names.",))
