"""`foreshock watch`. Each source's command is in a module of its own."""

import typer

from foreshock.commands import watch_kubernetes, watch_slurm

watch = typer.Typer(no_args_is_help=True, help="Watch a live cluster. Starts whatever else is needed for alerts.")
watch.command()(watch_kubernetes.kubernetes)
watch.command()(watch_slurm.slurm)
