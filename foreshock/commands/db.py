"""`foreshock db`."""

from typing import Annotated

import typer

db = typer.Typer(help="Look after the database.", no_args_is_help=True)


@db.command()
def migrate() -> None:
    """Create or upgrade the tables, views and topics. Every command that writes does this when it starts."""
    from foreshock import settings
    from foreshock.deployment import deploy

    with deploy(settings.load()):
        typer.echo("The database and the topics are up to date.")


@db.command()
def drop(cluster: Annotated[str, typer.Argument(metavar="CLUSTER", help="The cluster's name.")]) -> None:
    """Delete all that is stored of one cluster. This cannot be undone."""
    from foreshock import settings
    from foreshock.connections import open_store
    from storage import clusters

    with open_store(settings.load()) as database:
        clusters.drop(database, clusters.named(database, cluster))
    typer.echo(f"Dropped {cluster}.")


@db.command()
def analyst(name: Annotated[str, typer.Argument(metavar="NAME", help="The login's name.")]) -> None:
    """Create a login that can only read the views, or renew its password, and print its URL."""
    from urllib.parse import quote

    from foreshock import settings
    from foreshock.connections import open_store
    from storage.analysts import add_analyst

    with open_store(settings.load()) as database:
        password = add_analyst(database, name)
        with database.connect() as connection:
            typer.echo(
                f"postgresql://{quote(name, safe='')}:{password}@{database.place}/{quote(connection.info.dbname)}"
            )


@db.command()
def url() -> None:
    """Print the database's URL, password included. The local database runs while `foreshock up` does."""
    from foreshock import settings
    from foreshock.connections import database_url

    with database_url(settings.load()) as address:
        typer.echo(address)
