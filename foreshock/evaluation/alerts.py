"""How many alerts would have been sent."""

import pandas as pd

from foreshock.evaluation.recording import Recording
from foreshock.evaluation.section import Section, share, table
from records.schema import DAY_US
from streams.layout import TROUBLES


def alerts(recording: Recording) -> Section:
    changes = pd.DataFrame(
        [(alert.kind, alert.change) for alert in recording.alerts if alert.time_us >= recording.from_us],
        columns=["kind", "change"],
    )
    days = (recording.until_us - recording.from_us) / DAY_US
    rows = {}
    for kind in dict.fromkeys([*TROUBLES, *changes["kind"]]):
        own = changes["change"][changes["kind"] == kind]
        opened = int((own == "opened").sum())
        rows[kind] = {
            "opened": opened,
            "opened_per_day": share(opened, days),
            "messages_per_day": share(len(own), days),
        }
    note = f"Over {days:.3g} days. An alert is a message when it opens, grows much worse and resolves."
    return Section("alerts", "Alerts", [note], {"by_kind": table(rows)})
