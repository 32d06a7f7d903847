"""Recorded runs: costly results, kept under a key made from their parameters and a recipe version.

An entry is one netCDF file that carries its own provenance. The book ships the entries for its own
parameters; a user's runs go to the cache folder and never replace those.
"""

import hashlib
import io
import json
import os
import platform
import shutil
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd
import xarray as xr

from featrace.base.files import cache_folder, replacing
from featrace.base.jobs import on_cluster
from featrace.usage.storage import as_netcdf
from featrace_book.jobs import successes
from featrace_book.paths import shipped_folder
from featrace_book.shown_code import Function, book_function, edits

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Recipe:
    """How to make one kind of recorded run.

    ``compute(workspace, **parameters)`` returns the result, and may keep checkpoints in the folder
    ``workspace``, which outlives an interruption. ``fingerprint()`` identifies the input data, and returns
    None where that is absent. Raise ``version`` whenever ``compute`` changes its results.

    ``shown`` names a notebook and a function in its cells tagged ``recipe``. ``compute`` then gets that
    function, or the reader's own version of it, as its second argument.
    """

    name: str
    version: int
    compute: Callable[..., xr.Dataset]
    fingerprint: Callable[[], str | None]
    shown: tuple[str, str] | None = None
    edited: str = ""  # a digest of the reader's changes to the shown code, which is part of the key

    def using(self, function: Function | None) -> "Recipe":
        """The recipe with a notebook's own ``function``. If that was edited, no run of the book's fits it."""
        if (
            function is None
            or self.shown is None
            or not (digest := edits(function, book_function(*self.shown)))
        ):
            return self
        return replace(
            self, compute=partial(_with_function, self.compute, function), shown=None, edited=digest
        )


def _with_function(compute: Function, function: Function, workspace: Path, **parameters: Any) -> xr.Dataset:
    return compute(workspace, function, **parameters)


def obtain(recipe: Recipe, parameters: Mapping[str, Any], *, reuse: bool = True) -> xr.Dataset:
    """Load the entry for these parameters, or compute and cache it. ``attrs["origin"]`` says which.

    Where the data is present, an entry made from other data is not used.
    """
    found = _find(recipe, parameters) if reuse else None
    if found is not None:
        return found
    entry = _record(recipe, parameters, path := _cached_path(recipe, parameters))
    entry.encoding["source"] = str(path)  # as for one that was read
    return entry.assign_attrs(origin="computed")


def obtain_all(recipe: Recipe, each: Sequence[Mapping[str, Any]], *, reuse: bool = True) -> list[xr.Dataset]:
    """:func:`obtain` for several sets of parameters, such as seeds. A cluster computes them side by side."""
    if not on_cluster():
        return [obtain(recipe, parameters, reuse=reuse) for parameters in each]
    distinct = {_cached_path(recipe, parameters): parameters for parameters in each}
    entries = {path: _find(recipe, parameters) if reuse else None for path, parameters in distinct.items()}
    missing = [path for path, entry in entries.items() if entry is None]
    jobs = {path: partial(obtain, recipe, distinct[path], reuse=reuse) for path in missing}
    for path, entry in successes(jobs, recipe.name):
        entries[path] = entry
        _write_entry(entry, path)  # the worker's cache may be on another machine
    return [cast(xr.Dataset, entries[_cached_path(recipe, parameters)]) for parameters in each]


def obtain_analysis(
    recipe: Recipe,
    parameters: Mapping[str, Any],
    runs: Sequence[xr.Dataset],
    analyse: Callable[..., xr.Dataset],
    *,
    function: Function | None = None,
    reuse: bool = True,
) -> xr.Dataset:
    """:func:`obtain` for an analysis of the very ``runs`` given, not the shipped ones of that name.

    Where the recipe has shown code, ``analyse`` gets that function, or else the notebook's own ``function``.
    """

    def compute(_workspace: Path, *shown: Function, **_: Any) -> xr.Dataset:
        return analyse(*shown)

    # A run that was trained just now can differ from the one behind a stored result.
    fresh = any(run.attrs.get("origin") == "computed" for run in runs)
    recipe = replace(recipe, compute=compute).using(function)
    edited = recipe.edited + "".join(run.attrs.get("edited", "") for run in runs)
    return obtain(replace(recipe, edited=edited), parameters, reuse=reuse and not fresh)


def remake(recipe: Recipe, path: Path) -> None:
    """Make the entry at ``path`` again from the raw data, and replace it."""
    parameters = json.loads(read_entry(path).attrs["parameters"])
    fresh = path.with_name(_file_name(recipe, parameters))
    _record(recipe, parameters, fresh)
    if fresh != path:  # the recipe has a new version
        path.unlink()


def read_entry(path: Path) -> xr.Dataset:
    """Read one entry into memory."""
    try:
        entry = xr.load_dataset(path, engine="h5netcdf")
        version = entry.attrs["format_version"]
    except (OSError, KeyError, RuntimeError, ValueError) as error:
        raise ValueError(f"The recorded run {path} is damaged. Delete it to compute it again.") from error
    if version > FORMAT_VERSION:
        raise ValueError(f"The recorded run {path} has format {version}, which needs a newer featrace.")
    return entry


def describe(entry: xr.Dataset) -> str:
    """One sentence on where a result of :func:`obtain` comes from."""
    attrs = entry.attrs
    origin = {
        "shipped": "Loaded the book's recorded run",
        "cached": "Loaded your cached run",
        "computed": "Computed now",
    }[attrs["origin"]]
    parameters = ", ".join(f"{name}={value}" for name, value in json.loads(attrs["parameters"]).items())
    what = f"{attrs['recipe']} ({parameters})" if parameters else attrs["recipe"]
    what += " with your changes to the code" if "edited" in attrs else ""
    data = f" Data: {attrs['data']}." if "data" in attrs else ""
    seconds = f"{attrs['seconds']:,.0f}" if attrs["seconds"] >= 1 else "under 1"
    return f"{origin}: {what}, {seconds} s on {attrs['hardware']}.{data}"


def entry_of(tables: Mapping[str, pd.DataFrame]) -> xr.Dataset:
    """Tables of numbers and text as a recipe's result."""
    return xr.Dataset(
        {
            f"{name}: {column}": (
                name,
                values.to_numpy(None if pd.api.types.is_numeric_dtype(values) else str),
            )
            for name, table in tables.items()
            for column, values in table.items()
        }
    )


def tables_of(*entries: xr.Dataset) -> dict[str, pd.DataFrame]:
    """The inverse of :func:`entry_of`. The tables of several entries stand one below the other."""

    def table(entry: xr.Dataset, name: object) -> pd.DataFrame:
        return pd.DataFrame(
            {str(key).partition(": ")[2]: v.values for key, v in entry.items() if v.dims == (name,)}
        )

    return {
        str(name): pd.concat([table(e, name) for e in entries], ignore_index=True) for name in entries[0].dims
    }


def packed(tables: Mapping[str, pd.DataFrame]) -> xr.Dataset:
    """Long tables with text, each as the bytes of a Parquet file. netCDF would not compress their text."""
    files = {name: table.to_parquet(compression="zstd") for name, table in tables.items()}
    return xr.Dataset(
        {name: (f"{name} bytes", np.frombuffer(file, np.uint8)) for name, file in files.items()}
    )


def unpacked(entry: xr.Dataset, name: str) -> pd.DataFrame:
    """One table of :func:`packed`."""
    return pd.read_parquet(io.BytesIO(entry[name].values.tobytes()))


def fingerprint_arrays(*arrays: np.ndarray) -> str:
    """A short digest of the arrays' shapes and contents."""
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(repr(array.shape).encode())
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()[:16]


def _file_name(recipe: Recipe, parameters: Mapping[str, Any]) -> str:
    key = json.dumps([recipe.version, parameters, *filter(None, [recipe.edited])], sort_keys=True)
    return f"{recipe.name}-{hashlib.sha256(key.encode()).hexdigest()[:10]}.nc"


def _cached_path(recipe: Recipe, parameters: Mapping[str, Any]) -> Path:
    return cache_folder() / "recorded" / _file_name(recipe, parameters)


def _find(recipe: Recipe, parameters: Mapping[str, Any]) -> xr.Dataset | None:
    cached, fingerprint = _cached_path(recipe, parameters), recipe.fingerprint()
    for origin, path in (("shipped", shipped_folder() / cached.name), ("cached", cached)):
        if path.exists():
            entry = read_entry(path)
            if fingerprint in (None, entry.attrs["fingerprint"]):
                return entry.assign_attrs(origin=origin)
    return None


def _record(recipe: Recipe, parameters: Mapping[str, Any], path: Path) -> xr.Dataset:
    # Checkpoints made from other data must not be resumed.
    workspace = cache_folder() / "unfinished" / f"{path.stem}-{recipe.fingerprint()}"
    started = time.perf_counter()
    shown = [book_function(*recipe.shown)] if recipe.shown else []
    entry = recipe.compute(workspace, *shown, **parameters)
    entry.attrs = {
        "seconds": time.perf_counter() - started,  # a resumed computation supplies its own total
        **entry.attrs,
        "format_version": FORMAT_VERSION,
        "recipe": recipe.name,
        "recipe_version": recipe.version,
        "parameters": json.dumps(parameters),
        **({"edited": recipe.edited} if recipe.edited else {}),
        "fingerprint": recipe.fingerprint() or "",
        "versions": json.dumps(_versions()),
        "hardware": hardware(),
    }
    _write_entry(entry, path)
    shutil.rmtree(workspace, ignore_errors=True)
    return entry


def _write_entry(entry: xr.Dataset, path: Path) -> None:
    numeric = [name for name, values in entry.data_vars.items() if values.dtype.kind in "fiu" and values.ndim]
    with replacing(path) as scratch:
        packed = {name: {"zlib": True, "shuffle": True} for name in numeric}
        scratch.write_bytes(as_netcdf(entry, packed))


def _versions() -> dict[str, str]:
    packages = [name for name in ("featrace", "numpy", "scipy", "torch", "timm") if name in sys.modules]
    return {"python": platform.python_version(), **{name: metadata.version(name) for name in packages}}


def hardware() -> str:
    """The processor or GPU that this process computes on."""
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    processor = names[0] if names else platform.processor() or platform.machine()
    torch = sys.modules.get("torch")
    if torch is None:
        return f"{processor}, {os.cpu_count()} cores"
    if torch.cuda.is_initialized():
        return str(torch.cuda.get_device_name())
    return f"{processor}, {torch.get_num_threads()} of {os.cpu_count()} cores"
