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

from models import features
from models.forecast import Forecaster
from models.neighbours import Neighbours
from models.risk import Layer, RiskModel
from records.errors import ForeshockError

FORMAT_VERSION = 1
MOST_BYTES = 64 << 20
STARTER = Path(__file__).with_name("starter.npz")

_LAYOUTS = {"runs": features.RUN, "jobs": features.JOB}
_FEATURES = {part: features.names(layout) for part, layout in _LAYOUTS.items()}


@dataclass(frozen=True, eq=False)
class Model:
    label: str = "untrained"
    runs: RiskModel = field(default_factory=RiskModel)
    jobs: RiskModel = field(default_factory=RiskModel)
    forecaster: Forecaster = field(default_factory=Forecaster.untrained)

    @cached_property
    def name(self) -> str:
        """The label and a hash of the content, such as `starter-1f0c9a2e`."""
        digest = blake2b(digest_size=4)
        for name, array in self._arrays().items():
            digest.update(name.encode() + array.tobytes())
        return f"{self.label}-{digest.hexdigest()}"

    def _arrays(self) -> dict[str, Any]:
        header = {"format": FORMAT_VERSION, "label": self.label, "features": _FEATURES}
        arrays = {"foreshock": np.frombuffer(json.dumps(header).encode(), np.uint8)}
        for part in _FEATURES:
            for index, layer in enumerate(getattr(self, part).layers):
                arrays[f"{part}.{index}.trees"] = np.frombuffer(layer.trees.encode(), np.uint8)
                arrays[f"{part}.{index}.coefficients"] = layer.coefficients
                arrays[f"{part}.{index}.points"] = layer.neighbours.points
                arrays[f"{part}.{index}.counts"] = layer.neighbours.counts
        return arrays | {f"forecaster.{name}": array for name, array in sorted(self.forecaster.arrays().items())}

    def to_bytes(self) -> bytes:
        """The same model always gives the same bytes."""
        buffer = io.BytesIO()
        np.savez_compressed(buffer, **self._arrays())
        return buffer.getvalue()

    def save(self, path: Path) -> None:
        """Writes the whole file, or leaves what was there."""
        partial = path.with_name(f"{path.name}.partial")
        try:
            partial.write_bytes(self.to_bytes())
            partial.replace(path)
        except OSError as error:
            partial.unlink(missing_ok=True)
            raise ForeshockError(f"{path} cannot be written: {error.strerror}.") from error

    @classmethod
    def from_bytes(cls, data: bytes, source: str = "The model") -> "Model":
        """Raises ForeshockError, naming `source`, unless the data is a whole model that this release can use."""
        from lightgbm.basic import LightGBMError

        malformed = (zipfile.BadZipFile, zlib.error, LightGBMError, EOFError, MemoryError, RuntimeError)
        try:
            arrays = _unpack(data)
            header = json.loads(arrays["foreshock"].tobytes())
            if header["format"] != FORMAT_VERSION:
                raise ForeshockError(
                    f"It has format {header['format']}, and this version of Foreshock reads {FORMAT_VERSION}."
                )
            if header["features"] != _FEATURES:
                raise ForeshockError("Another version of Foreshock made it, from other features. Train it again.")
            weights = {name.partition(".")[2]: arrays[name] for name in arrays if name.startswith("forecaster.")}
            risks = (_risk_model(arrays, part) for part in _FEATURES)
            return cls(str(header["label"]), next(risks), next(risks), Forecaster.from_arrays(weights))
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
        """Returns the model that ships with Foreshock."""
        return Model.load(STARTER)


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


def _risk_model(arrays: dict[str, np.ndarray], part: str) -> RiskModel:
    layers: list[Layer] = []
    while f"{(prefix := f'{part}.{len(layers)}')}.trees" in arrays:
        neighbours = Neighbours(arrays[f"{prefix}.points"], arrays[f"{prefix}.counts"])
        layers.append(Layer(neighbours, arrays[f"{prefix}.coefficients"], arrays[f"{prefix}.trees"].tobytes().decode()))
    model = RiskModel(tuple(layers))
    # Using it once finds parts that do not fit together now, instead of in a worker.
    if not np.isfinite(model.predict(np.zeros(1, _LAYOUTS[part]))[0]).all():
        raise ValueError(part)
    return model
