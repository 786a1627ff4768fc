"""`python -m foreshock.preloaded worker` is `foreshock worker`, with the models' libraries loaded first.

A worker otherwise loads them at the first frame that needs them. One that starts together with the services has that
time to spare.
"""

from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

from foreshock.cli import main
from foreshock.importing import importing
from foreshock.services.openmp import load_openmp


def preload() -> None:
    load_openmp()
    with importing():
        import numpy as np

        from foreshock.warming import warm_up
        from models.file import Model
        from models.scaling import HISTORY_WINDOWS, MEASURE_COUNT
        from streams.worker.runtime import tune_runtime

        tune_runtime()  # before TensorFlow starts its threads
        for name in ("lightgbm", "sklearn.neighbors", "models.network"):
            import_module(name)
    starter = Model.starter()
    with ThreadPoolExecutor(1) as beside:  # XLA compiles for a second, and needs no Python for that
        compiling = beside.submit(starter.forecaster.predict, np.ones((1, HISTORY_WINDOWS, MEASURE_COUNT), np.float32))
        for name in ("foreshock.deployment", "streams.worker.serve"):
            import_module(name)
        warm_up()
        compiling.result()


if __name__ == "__main__":
    preload()
    main()
