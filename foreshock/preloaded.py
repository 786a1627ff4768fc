"""`python -m foreshock.preloaded worker` is `foreshock worker`, with the models' libraries loaded first.

A worker otherwise loads them at the first frame that needs them. One that starts together with the services has that
time to spare.
"""

from importlib import import_module

from foreshock.importing import importing
from foreshock.services.openmp import load_openmp

MODULES = ("foreshock.deployment", "streams.worker.serve", "lightgbm", "sklearn.neighbors", "models.network")

if __name__ == "__main__":
    load_openmp()
    with importing():
        for name in MODULES:
            import_module(name)
        from foreshock.cli import main
        from foreshock.warming import warm_up
        from models.file import Model
    warm_up(Model.starter())
    main()
