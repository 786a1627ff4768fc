"""The simulated cluster that `foreshock run` replays when it is given no trace, and the model trained for it."""

import logging
import tempfile
from pathlib import Path

from replay.simulator import simulate

log = logging.getLogger(__name__)

REPLAYED_SEED, TRAINING_SEED = 0, 1


def trace(home: Path) -> Path:
    folder = home / "demo" / "simulated"
    if not folder.exists():
        log.info("Simulating a cluster, in %s.", folder)
        with _workspace(home) as workspace:
            simulate(Path(workspace, "trace"), seed=REPLAYED_SEED)
            Path(workspace, "trace").rename(folder)
    return folder


def model(home: Path) -> Path:
    """Returns the file of a model that has seen another simulated cluster, and never the one that it will score."""
    file = home / "demo" / "simulated.npz"
    if not file.exists():
        from foreshock.offline import train

        log.info("Training a model on another simulated cluster.")
        with _workspace(home) as workspace:
            simulate(Path(workspace), seed=TRAINING_SEED)
            train([Path(workspace)]).save(file)
    return file


def _workspace(home: Path) -> tempfile.TemporaryDirectory:
    (home / "demo").mkdir(parents=True, exist_ok=True)
    return tempfile.TemporaryDirectory(dir=home / "demo")
