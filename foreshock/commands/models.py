"""`foreshock models`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from foreshock.commands.options import check_out

models = typer.Typer(help="List a cluster's models, pin one, or roll back.", invoke_without_command=True)

ClusterName = Annotated[str, typer.Argument(metavar="CLUSTER", help="The cluster's name.")]
ModelName = Annotated[str, typer.Argument(metavar="MODEL", help="A name that `foreshock models` lists.")]


@models.callback()
def _list_by_default(context: typer.Context) -> None:
    if context.invoked_subcommand is None:
        list_models()


@models.command("list")
def list_models(cluster: Annotated[str | None, typer.Argument(metavar="[CLUSTER]")] = None) -> None:
    """List the models that have scored each cluster, oldest first."""
    from foreshock import settings, tabulation
    from foreshock.connections import open_store
    from storage import clusters, learning
    from storage.query import Answer

    with open_store(settings.load()) as database:
        chosen = [clusters.named(database, cluster)] if cluster else clusters.every(database)
        rows = [row for found in chosen for row in learning.listing(database, found)]
    names = ("cluster", "model", "in use from", "why", "status")
    tabulation.write_table(Answer([(name, "text") for name in names], iter(rows)), sys.stdout)


@models.command()
def pin(cluster: ClusterName, model: Annotated[str, typer.Argument(help="A listed name, or a model file.")]) -> None:
    """Score with this model from now on, and stop refitting until it is unpinned."""
    from foreshock import settings
    from foreshock.connections import open_store
    from models.file import Model
    from storage import clusters, learning

    with open_store(settings.load()) as database:
        found = clusters.named(database, cluster)
        if Path(model).is_file():
            loaded = Model.load(Path(model))
            model = loaded.name
            learning.add_model(database, found, model, loaded.to_bytes())
        learning.pin(database, found, learning.model_id(database, found, model))
    typer.echo(f"{cluster} is pinned to {model}, from its next record on.")


@models.command()
def unpin(cluster: ClusterName) -> None:
    """Let refits take over again."""
    from foreshock import settings
    from foreshock.connections import open_store
    from storage import clusters, learning

    with open_store(settings.load()) as database:
        learning.pin(database, clusters.named(database, cluster), None)
    typer.echo(f"{cluster} learns again, starting from the model in use.")


@models.command()
def rollback(cluster: ClusterName) -> None:
    """Pin the model before the one in use. Repeat it to go further back."""
    from foreshock import settings
    from foreshock.connections import open_store
    from storage import clusters, learning

    with open_store(settings.load()) as database:
        previous = learning.previous_model(database, clusters.named(database, cluster))
    pin(cluster, previous)


@models.command()
def save(cluster: ClusterName, model: ModelName, out: Annotated[Path, typer.Option(help="The file to write.")]) -> None:
    """Write a model that a cluster has learned to a file, for use with --model."""
    check_out(out)

    from foreshock import settings
    from foreshock.connections import open_store
    from models.file import Model
    from storage import clusters, learning

    with open_store(settings.load()) as database:
        model_id = learning.model_id(database, clusters.named(database, cluster), model)
        Model.from_bytes(learning.model_file(database, model_id) or b"").save(out)
    typer.echo(f"Wrote {out}.")
