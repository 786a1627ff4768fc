"""Wording that alerts, commands, the report and the console share."""


def counted(number: float, noun: str) -> str:
    return f"{number:,.0f} {noun}{'' if round(number) == 1 else 's'}"


def cause(reason: str | None, exit_code: int | None) -> str:
    """Says why a run ended. It is empty if neither is known."""
    return ", ".join(filter(None, [reason, None if exit_code is None else f"exit code {exit_code}"]))
