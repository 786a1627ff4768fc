"""One module per command. They import heavy libraries inside functions, so that `--help` stays quick."""
