"""What a path is, told without loading any library."""

import os
import re
from pathlib import Path

from rigloop_protocol.common.errors import InputError
from rigloop_protocol.common.files import check_readable

_ROS2_MCAP = rb"\x89MCAP0\r\n\x01.{8}\x04\0\0\0ros2"  # The header names its profile.
_BAGS = {".mcap": _ROS2_MCAP, ".db3": rb"SQLite format 3", ".bag": rb"#ROSBAG"}
_PACKED_BAGS = (".db3.zstd", ".mcap.zstd")
_SAVE = "Save the table as CSV or Parquet"
# A format's first bytes, its name, and how to convert it.
_OTHER_FORMATS = (
    (rb"MATLAB 7\.3", "a MATLAB 7.3 file, which is HDF5", 'Save it with save(name, "-v7")'),
    (rb"\x89HDF", "an HDF5 file", "Read it with h5py, and save its columns with numpy.savez"),
    (rb"CDF[\x01\x02\x05]", "a NetCDF file", "Convert it with xarray's to_dataframe().to_csv()"),
    (rb"TDS[mh]", "a LabVIEW TDMS file", "Convert it with npTDMS's as_dataframe().to_csv()"),
    (rb"ULog\x01", "a PX4 ULog", "Convert it with pyulog's ulog2csv, and give the CSV files"),
    (rb"\xa3\x95\x80", "an ArduPilot log", "Convert it with mavlogdump.py --format csv"),
    (rb"(MDF {5}|UnFinMF )\d", "an ASAM MDF file", 'Convert it with asammdf\'s export("csv")'),
    (rb"ARROW1|FEA1", "an Arrow or Feather file", "Convert it with polars' write_parquet"),
    (rb"\x80[\x02-\x05]", "a pickle, which is never opened since it can run code", _SAVE),
    (rb"\xd0\xcf\x11\xe0", "an old or locked Excel workbook", "Save it as .xlsx or CSV"),
    (rb"PK\x03\x04.*opendocument", "an OpenDocument workbook", "Save it as .xlsx or CSV"),
    (rb"PK\x03\x04.*xl/[\w/]+\.bin", "a binary Excel workbook", "Save it as .xlsx or CSV"),
    (rb"PK\x03\x04.*/data\.pkl", "a PyTorch file, which holds a pickle", _SAVE),
    (rb"PK\x03\x04", "a zip archive", "Unpack it, and give the table inside"),
    (rb".{257}ustar[\0 ]", "a tar archive", "Unpack it, and give the table inside"),
    (rb"7z\xbc\xaf|Rar!\x1a", "a 7z or RAR archive", "Unpack it, and give the table inside"),
    (rb"BZh\d1AY", "compressed with bzip2", "Unpack it, or use gzip"),
    (rb"\xfd7zXZ", "compressed with xz", "Unpack it, or use gzip"),
    (rb"\x28\xb5\x2f\xfd", "compressed with zstd", "Unpack it, or use gzip"),
    (rb"SQLite format 3", "an SQLite database", f"{_SAVE}. A ROS 2 bag's name ends in .db3"),
    (rb"#ROSBAG", "a ROS 1 bag", "Give it a name that ends in .bag"),
    (_ROS2_MCAP, "a ROS 2 bag", "Give it a name that ends in .mcap"),
    (rb"\x89MCAP", "an MCAP file with no ROS 2 messages", _SAVE),
    (rb"\s*\{\s*\n", "one JSON object, not a log or a table", "Write a row on each line"),
    (rb"\s*\[\s*[{\[]", "one JSON array", "Write a row on each line, as jq -c '.[]' does"),
)


def refuse_other_formats(name: str, head: bytes) -> None:
    for signature, kind, remedy in _OTHER_FORMATS:
        if re.match(signature, head, re.DOTALL):
            raise InputError(f"{name} is {kind}. {remedy}.")


def is_own_log(path: Path) -> bool:
    """Return whether a path is meant as one of rigloop's logs, even a damaged one."""
    head = _head(path)
    mcap = head.startswith(b"\x89MCAP") or (path.suffix.lower() == ".mcap" and not path.is_dir())
    return mcap and not re.match(_ROS2_MCAP, head, re.DOTALL)


def bag_files(path: Path) -> list[Path]:
    """Return the files of a bag that is given as its folder or as one file; else none."""
    path = path.parent if path.name == "metadata.yaml" else path
    files = [f for f in _files_in(path) if f.suffix in _BAGS or f.name.endswith(_PACKED_BAGS)]
    # If one is a bag's, all are: a damaged part must be refused, not passed over.
    if any(f.suffix not in _BAGS or re.match(_BAGS[f.suffix], _head(f), re.DOTALL) for f in files):
        return files
    if os.path.exists(path / "metadata.yaml"):  # noqa: PTH110
        raise InputError(
            f"{path} has a bag's metadata.yaml, but no sound .mcap or .db3 file. Restore it."
        )
    return []


def tables_in(path: Path) -> list[Path]:
    """Return the CSV files in a folder; or the path itself, if it is no folder of those alone."""
    files = [f for f in _files_in(path) if f.name.lower().endswith((".csv", ".csv.gz"))]
    return files if files and not any(f.suffix == ".mcap" for f in _files_in(path)) else [path]


def _files_in(path: Path) -> list[Path]:
    """A bag is split into run_9.mcap, run_10.mcap, ..., so shorter names come first."""
    if not os.path.isdir(path):  # noqa: PTH112 - Path.is_dir raises on too long a name
        return [path]
    visible = (file for file in path.glob("*") if not file.name.startswith("."))
    return sorted(visible, key=lambda file: (len(file.name), file.name))


def _head(path: Path) -> bytes:
    if os.path.isdir(path):  # noqa: PTH112
        return b""
    check_readable(path, "log")
    with path.open("rb") as file:
        return file.read(32)
