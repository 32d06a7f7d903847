"""Results on disk: netCDF files with a format version, sealed with a checksum.

The seal follows the last byte that netCDF reads, so any netCDF reader opens the file. It is checked before
the file is parsed, because the HDF5 library can hang on damaged bytes. A file that another program wrote
anew has no seal, and relies on the checksums of its arrays.
"""

import hashlib
import io
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import H5NetCDFStore

from featrace.base.files import check_replaceable, replacing

FORMAT_VERSION = 2  # adds optional variables, and the revision of the methods; version 1 reads as it is
_SEAL = b"featrace sha256 "
_SEAL_LENGTH = len(_SEAL) + hashlib.sha256().digest_size
_REQUIRED = {
    "study": {"label"},
    "result": {"verdict", "reason", "n", "effect", "effect_low", "effect_high", "pvalue", "statistic"},
}


class StoredFileError(ValueError):
    """A stored file is damaged, of another kind, or from a newer featrace. It is left untouched."""


def write_dataset(data: xr.Dataset, path: Path, kind: str) -> None:
    check_replaceable(path, partial(_holds, kind=kind), f"{kind} that this featrace can read")
    packed = {"zlib": True, "complevel": 1, "fletcher32": True}
    encoding = {
        str(name): {**packed, "dtype": "S1"} if values.dtype.kind in "OUT" else {**packed, "shuffle": True}
        for name, values in data.data_vars.items()
    }
    stamped = data.drop_encoding().assign_attrs(format=f"featrace {kind}", format_version=FORMAT_VERSION)
    content = as_netcdf(stamped, encoding)
    with replacing(path) as scratch, scratch.open("wb") as file:
        file.writelines([content, _SEAL, hashlib.sha256(content).digest()])


def _holds(path: Path, kind: str) -> bool:
    try:
        read_dataset(path, kind)
    except StoredFileError:
        return False
    return True


def as_netcdf(data: xr.Dataset, encoding: dict[Any, Any]) -> memoryview:
    """HDF5 writes to memory alone: on a full disk it takes the whole process down."""
    import h5netcdf  # here, since an analysis that saves nothing need not load HDF5

    # HDF5 crashes on a lack of memory too, so ask for the memory first: that raises a MemoryError.
    np.empty(int(1.2 * data.nbytes), np.uint8)
    content = io.BytesIO()
    # to_netcdf would ask a running Dask cluster for a lock named after the buffer, which fails.
    with H5NetCDFStore(h5netcdf.File(content, "w"), mode="w", lock=False) as store:
        data.dump_to_store(store, encoding=encoding)
    return content.getbuffer()


def read_dataset(path: Path, kind: str) -> xr.Dataset:
    content = path.read_bytes()
    body, seal = memoryview(content)[:-_SEAL_LENGTH], content[-_SEAL_LENGTH:]
    if seal.startswith(_SEAL) and seal != _SEAL + hashlib.sha256(body).digest():
        raise StoredFileError(f"{path} is damaged: its checksum does not match. It was left as it is.")
    try:
        data = xr.load_dataset(io.BytesIO(content), engine="h5netcdf")
    except Exception as error:  # HDF5 fails in many ways on bytes that it does not expect
        raise StoredFileError(f"{path} is damaged, or no featrace {kind}. It was left as it is.") from error
    check_version(data.attrs.get("format_version"), path)
    complete = "options" in data.attrs and _REQUIRED[kind] <= set(map(str, data.data_vars))
    if data.attrs.get("format") != f"featrace {kind}" or not complete:
        raise StoredFileError(f"{path} is no featrace {kind}. For a tracker's run, give its folder.")
    del data.attrs["format"], data.attrs["format_version"]
    return data.drop_encoding()


def check_version(version: object, path: Path) -> None:
    if version is None:
        raise StoredFileError(f"{path} was not saved by featrace: it has no format version.")
    if version not in range(1, FORMAT_VERSION + 1):
        raise StoredFileError(
            f"{path} has format version {version}, and this featrace reads up to {FORMAT_VERSION}. "
            "Open it with a newer featrace."
        )
