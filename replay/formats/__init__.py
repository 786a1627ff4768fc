"""The source formats. A new one is a module that declares a `Format`, and a line here."""

from replay.formats import alibaba2017, alibaba2018, google2011, google2019, kaggle, slurm

FORMATS = {
    source.name: source
    for source in (
        google2011.FORMAT,
        google2019.FORMAT,
        kaggle.FORMAT,
        alibaba2017.FORMAT,
        alibaba2018.FORMAT,
        slurm.FORMAT,
    )
}
