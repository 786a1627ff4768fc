"""The model file: a NumPy archive of plain arrays and text. Reading one runs no code from it."""

import io
import json
import zipfile
import zlib
from dataclasses import dataclass, field
from functools import cache, cached_property
from hashlib import blake2b
from pathlib import Path
from typing import Any

import numpy as np

from models import factors, features
from models.forecast import Forecaster
from models.interference import INPUTS, Interference
from models.neighbours import Neighbours
from models.norms import NORM, Norms
from models.performance import Performance
from models.risk import Layer, RiskModel
from records.errors import ForeshockError

FORMAT_VERSION = 2
"""Format 1 has no parts for colocation. A model that has none is still written so, and keeps its name."""
MOST_BYTES = 64 << 20
STARTER = Path(__file__).with_name("starter.npz")

_LAYOUTS = {"runs": features.RUN, "jobs": features.JOB}
_FEATURES = {part: features.names(layout) for part, layout in _LAYOUTS.items()}
_FACTORS = {"performance": list(factors.NAMES), "interference": list(INPUTS)}


@dataclass(frozen=True, eq=False)
class Model:
    label: str = "untrained"
    runs: RiskModel = field(default_factory=RiskModel)
    jobs: RiskModel = field(default_factory=RiskModel)
    forecaster: Forecaster = field(default_factory=Forecaster.untrained)
    performance: Performance = field(default_factory=Performance)
    interference: Interference = field(default_factory=Interference)
    norms: Norms = field(default_factory=Norms)

    @cached_property
    def name(self) -> str:
        """The label and a hash of the content, such as `starter-1f0c9a2e`."""
        digest = blake2b(digest_size=4)
        for name, array in self._arrays().items():
            digest.update(name.encode() + array.tobytes())
        return f"{self.label}-{digest.hexdigest()}"

    def _arrays(self) -> dict[str, Any]:
        header = {"format": 1, "label": self.label, "features": _FEATURES}
        if colocation := self._colocation_arrays():
            header |= {"format": FORMAT_VERSION, "factors": _FACTORS}
        arrays = {"foreshock": np.frombuffer(json.dumps(header).encode(), np.uint8)}
        for part in _FEATURES:
            for index, layer in enumerate(getattr(self, part).layers):
                arrays[f"{part}.{index}.trees"] = np.frombuffer(layer.trees.encode(), np.uint8)
                arrays[f"{part}.{index}.coefficients"] = layer.coefficients
                arrays[f"{part}.{index}.points"] = layer.neighbours.points
                arrays[f"{part}.{index}.counts"] = layer.neighbours.counts
        arrays |= {f"forecaster.{name}": array for name, array in sorted(self.forecaster.arrays().items())}
        return arrays | colocation

    def _colocation_arrays(self) -> dict[str, np.ndarray]:
        """Returns none if nothing has been learned."""
        arrays = {
            "performance.linear": self.performance.linear,
            "performance.trees": np.frombuffer(self.performance.trees.encode(), np.uint8),
            "interference.components": self.interference.components,
            "interference.parabolas": self.interference.parabolas,
            "norms.rows": self.norms.rows,
        }
        learned = any(map(len, arrays.values())) or self.norms.sampling != Norms.sampling
        return arrays | {"norms.sampling": np.array([self.norms.sampling])} if learned else {}

    def to_bytes(self) -> bytes:
        """The same model always gives the same bytes."""
        buffer = io.BytesIO()
        np.savez_compressed(buffer, **self._arrays())
        return buffer.getvalue()

    def save(self, path: Path) -> None:
        """Writes the whole file, or leaves what was there."""
        target = path.resolve()  # a link stays one
        partial = target.with_name(f"{target.name}.partial")
        try:
            partial.write_bytes(self.to_bytes())
            partial.replace(target)
        except OSError as error:
            partial.unlink(missing_ok=True)
            raise ForeshockError(f"{path} cannot be written: {error.strerror}.") from error

    @classmethod
    def from_bytes(cls, data: bytes, source: str = "The model") -> "Model":
        """Raises ForeshockError, naming `source`, unless the data is a whole model that this release can use."""
        from lightgbm.basic import LightGBMError

        malformed = (zipfile.BadZipFile, zlib.error, LightGBMError, EOFError, MemoryError, RuntimeError)
        try:
            model = _decode(data)
            _try_out(model)
            return model
        except ForeshockError as error:
            raise ForeshockError(f"{source} cannot be used. {error}") from error
        except (*malformed, LookupError, TypeError, ValueError) as error:
            raise ForeshockError(f"{source} is damaged, or is not a file that `foreshock train` wrote.") from error

    @classmethod
    def load(cls, path: Path) -> "Model":
        try:
            with Path(path).open("rb") as file:
                return cls.from_bytes(file.read(MOST_BYTES + 1), str(path))
        except OSError as error:
            raise ForeshockError(f"{path} cannot be read: {error.strerror}.") from error

    @staticmethod
    @cache
    def starter() -> "Model":
        """Returns the model that ships with Foreshock. It has no norms, and was made like this:

        foreshock train google-2011/day-1 google-2011/jobs google-2019/usage --until 50712 --until 627003 \\
            --until 1500000 --fresh --only runs --only jobs --only forecaster --out models/starter.npz
        for seed in 10{1..8}; do foreshock simulate sim$seed --seed $seed; done
        foreshock train sim10{1..8} --only performance --only interference --out models/starter.npz
        """
        return _decode(STARTER.read_bytes())  # Trying it out would load LightGBM, which a producer may never need.


def _decode(data: bytes) -> Model:
    arrays = _unpack(data)
    header = json.loads(arrays["foreshock"].tobytes())
    if header["format"] not in (1, FORMAT_VERSION):
        raise ForeshockError(
            f"It has format {header['format']}, and this version of Foreshock reads up to {FORMAT_VERSION}."
        )
    if header["features"] != _FEATURES or header.get("factors", _FACTORS) != _FACTORS:
        raise ForeshockError("Another version of Foreshock made it, from other features. Train it again.")
    weights = {name.partition(".")[2]: arrays[name] for name in arrays if name.startswith("forecaster.")}
    risks = (_risk_model(arrays, part) for part in _FEATURES)
    colocation = _colocation(arrays) if header["format"] > 1 else {}
    return Model(str(header["label"]), next(risks), next(risks), Forecaster.from_arrays(weights), **colocation)


def _try_out(model: Model) -> None:
    """Using each part once finds those that do not fit together now, instead of in a worker."""
    example = np.zeros((len(factors.NAMES), 1), np.float32)
    model.interference.predict(example)
    results = [getattr(model, part).predict(np.zeros(1, layout))[0] for part, layout in _LAYOUTS.items()]
    if not all(np.isfinite(result).all() for result in (*results, model.performance.predict(example))):
        raise ValueError("a part's result is not finite")


def _unpack(data: bytes) -> dict[str, np.ndarray]:
    too_large = ForeshockError(f"It holds more than {MOST_BYTES >> 20} MiB, which no model does.")
    if len(data) > MOST_BYTES:
        raise too_large
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(member.file_size for member in archive.infolist()) > MOST_BYTES:
            raise too_large
        return {
            name.removesuffix(".npy"): np.lib.format.read_array(io.BytesIO(archive.read(name)), allow_pickle=False)
            for name in archive.namelist()
        }


def _colocation(arrays: dict[str, np.ndarray]) -> dict[str, Any]:
    performance = Performance(arrays["performance.linear"], arrays["performance.trees"].tobytes().decode())
    interference = Interference(arrays["interference.components"], arrays["interference.parabolas"])
    norms = Norms(arrays["norms.rows"], float(arrays["norms.sampling"][0]))
    if (norms.rows.dtype, norms.rows.ndim) != (NORM, 1):
        raise ValueError("colocation")
    return {"performance": performance, "interference": interference, "norms": norms}


def _risk_model(arrays: dict[str, np.ndarray], part: str) -> RiskModel:
    layers: list[Layer] = []
    while f"{(prefix := f'{part}.{len(layers)}')}.trees" in arrays:
        neighbours = Neighbours(arrays[f"{prefix}.points"], arrays[f"{prefix}.counts"])
        layers.append(Layer(neighbours, arrays[f"{prefix}.coefficients"], arrays[f"{prefix}.trees"].tobytes().decode()))
    return RiskModel(tuple(layers))
