"""`foreshock watch`. Each source's command is in a module of its own."""

import typer

watch = typer.Typer(no_args_is_help=True, help="Watch a live cluster. Starts whatever else is needed for alerts.")
