"""The collector for Slurm, which polls sacct and sstat."""
