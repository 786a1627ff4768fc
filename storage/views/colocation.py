"""Views of who shares each machine, and of what that does to their CPI."""

from records.results import MACHINE_WINDOW, TENANT
from records.schema import meaning
from storage.tables import TIME_COLUMNS
from storage.views.definition import Column, Select, View, cluster

_MACHINE = {
    field.name: Column(name := TIME_COLUMNS.get(field.name, field.name), f"w.{name}", meaning(field))
    for field in MACHINE_WINDOW
}
# The arrays hold NaN for what is unknown.
_TENANT = {
    field.name: Column(
        field.name, f"nullif(t.{field.name}, 'NaN')" if field.type == "float" else f"t.{field.name}", meaning(field)
    )
    for field in TENANT
}
_UNNESTED = (
    f"machine_windows w, unnest({', '.join(f'w.tenant_{name}' for name in TENANT.names)}) t({', '.join(TENANT.names)})"
)
_WHO = [cluster("w"), _TENANT["job"], _TENANT["task"], _MACHINE["machine"], _MACHINE["time_us"], _TENANT["online"]]
_LABEL = Column(
    "interfered",
    f"{_TENANT['cpi'].sql} > {_TENANT['cpi_threshold'].sql}",
    "The label: true if cpi is above cpi_threshold; null if either is unknown.",
)
_MODEL = Column("model", "(SELECT name FROM models WHERE id = w.model_id)", "The name of the model that was in use.")


def _tenant(*names: str) -> list[Column]:
    return [_TENANT[name] for name in names]


MACHINE_WINDOWS = View(
    "machine_windows",
    "One row per machine and 5-minute window in which a task on it reported usage. Alloc sets are left out.",
    [Select([cluster("w"), *_MACHINE.values()], "machine_windows w")],
)

TENANTS = View(
    "tenants",
    "One row per task in a row of machine_windows. Look them up by machine and time.",
    [Select([*_WHO, *_tenant(*TENANT.names[3:]), _LABEL, _MACHINE["platform"], _MODEL], _UNNESTED)],
)

CPI_PREDICTIONS = View(
    "cpi_predictions",
    "One row per task and 5-minute window whose CPI was predicted.",
    [
        Select(
            [*_WHO, *_tenant("cpi", "predicted_cpi", "last_cpi", "cpi_norm"), _MODEL],
            f"{_UNNESTED} WHERE t.predicted_cpi <> 'NaN'",
        )
    ],
)

INTERFERENCE_PREDICTIONS = View(
    "interference_predictions",
    "One row per task and 5-minute window that was classified as interfered with or not.",
    [
        Select(
            [
                *_WHO,
                *_tenant("interference_score"),
                Column("predicted", "t.interference_score >= 0.5", "True if it is classified as interfered with."),
                _LABEL,
                *_tenant("cpi", "cpi_norm", "cpi_threshold"),
                _MODEL,
            ],
            f"{_UNNESTED} WHERE t.interference_score <> 'NaN'",
        )
    ],
)

VIEWS = [MACHINE_WINDOWS, TENANTS, CPI_PREDICTIONS, INTERFERENCE_PREDICTIONS]
