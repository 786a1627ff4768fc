"""`foreshock watch kubernetes`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from foreshock.commands import options


def kubernetes(
    cluster: Annotated[
        str | None, Option(metavar="NAME", help="The name to store it under. By default, the context's.")
    ] = None,
    kubeconfig: Annotated[
        Path | None,
        Option(metavar="FILE", help="By default KUBECONFIG, ~/.kube/config, or in a pod its service account."),
    ] = None,
    context: Annotated[str | None, Option(metavar="NAME", help="A context other than the current one.")] = None,
    namespace: Annotated[
        list[str] | None, Option("--namespace", "-n", metavar="NAME", help="Watch only these. By default, all.")
    ] = None,
    selector: Annotated[
        str | None, Option("--selector", "-l", metavar="LABELS", help="Watch only such pods: team=shop,env!=test")
    ] = None,
    alert_label: Annotated[
        list[str] | None, Option(metavar="NAME", help="Pod labels that alerts carry, to route them by.")
    ] = None,
    unschedulable_minutes: Annotated[
        float, Option(min=0, metavar="N", help="How long a pod may find no node before it is stuck.")
    ] = 5,
    alone: options.Alone = False,
    probe_address: options.ProbeAddress = None,
) -> None:
    """Watch a Kubernetes cluster's pods until interrupted. It only reads."""
    from foreshock.watching import watch
    from records.public import MAX_CLUSTER_LENGTH
    from replay.collectors.kubernetes.api import connect
    from replay.collectors.kubernetes.collector import Collector, Scope, check

    scope = Scope(_names(namespace), selector or None, _names(alert_label), 60 * unschedulable_minutes)
    api = connect(kubeconfig, context)
    check(api, scope)
    name = cluster or api.name[-MAX_CLUSTER_LENGTH:]
    watch(name, lambda outlet: Collector(api, scope, outlet).run(), alone, probe_address)


def _names(given: list[str] | None) -> tuple[str, ...]:
    """An option may be repeated, or hold several names with commas between them."""
    return tuple(sorted({name.strip() for names in given or () for name in names.split(",")}))
