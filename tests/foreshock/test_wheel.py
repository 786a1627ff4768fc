import zipfile
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder

ROOT = Path(__file__).parents[2]
PACKAGES = ("foreshock", "models", "records", "replay", "storage", "streams")


def test_the_wheel_holds_every_file_of_every_package(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    packed = {member.filename: member.file_size for member in zipfile.ZipFile(wheel).infolist()}
    files = [path for package in PACKAGES for path in (ROOT / package).rglob("*.*") if "__pycache__" not in path.parts]
    assert {path.relative_to(ROOT).as_posix() for path in files} <= packed.keys()
    assert 0 < packed["models/starter.npz"] < 5_000_000
