"""Result files, and the atomic writing that every output goes through."""

import contextlib
import io
import itertools
import os
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import xarray as xr

from onlinrel_jax.analysis.migration import migrated
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.result import FORMAT_VERSION

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PathLike = str | os.PathLike[str]


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` once it is whole."""
    path = Path(path).expanduser()
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}.partial{path.suffix}")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def save(result: xr.Dataset, path: PathLike) -> None:
    """Write a result as netCDF-4. If writing fails, a file already at `path` stays as it was."""
    if not (isinstance(result, xr.Dataset) and "format_version" in result.attrs):
        raise SettingError("result must be a Dataset from simulate, with its attributes")
    write_netcdf(result, path)


def write_netcdf(dataset: xr.Dataset, path: PathLike) -> None:
    # The file is made in memory, because HDF5 crashes the process after a write that fails.
    # With a lock, xarray would ask a connected Dask scheduler for one on that memory, and fail.
    content = io.BytesIO()
    with xr.backends.H5NetCDFStore.open(content, mode="w", lock=False) as store:
        # A loaded result remembers its file's layout, which may not suit a selection from it.
        dataset.drop_encoding().dump_to_store(store)
    with replacing(path) as scratch:
        scratch.write_bytes(content.getbuffer())


def save_in(folder: Path, result: xr.Dataset) -> None:
    """Write result.nc. One that holds numbers which `result` lacks is kept under another name."""
    path = folder / "result.nc"
    with replacing(path) as scratch:
        save(result, scratch)
        if path.is_file() and not _is_within(path, result):
            names = (folder / f"result.earlier-{number}.nc" for number in itertools.count(1))
            path.rename(next(name for name in names if not name.exists()))


def _is_within(path: Path, result: xr.Dataset) -> bool:
    if path.stat().st_size > 2 * result.nbytes + 2**24:  # It might not even fit in memory.
        return False
    try:
        earlier = load(path)
        shared = result[list(earlier)].sel(earlier.indexes)
    except (KeyError, ValueError):
        return False
    return all(x.variable.equals(shared[name].variable) for name, x in earlier.items())


def read_netcdf(path: PathLike, what: str) -> xr.Dataset:
    if not Path(path).expanduser().is_file():
        raise FileNotFoundError(f"there is no file {path}")
    try:
        # Given a path, HDF5 would lock the file, and fail if another process had.
        with Path(path).expanduser().open("rb") as file:
            return xr.load_dataset(file, engine="h5netcdf")
    except (OSError, ValueError, KeyError, RuntimeError) as error:
        raise SettingError(f"{path} is damaged, or is not {what}: {error}") from error


def load(path: PathLike) -> xr.Dataset:
    """Read a result into memory. The file holds only arrays and text, so this runs no code."""
    result = read_netcdf(path, "a result file")
    version = result.attrs.get("format_version")
    if version is None:
        raise SettingError(f"{path} is not a result file: it has no format_version")
    if version != FORMAT_VERSION:
        raise SettingError(
            f"{path} has result format {version}, and this version of onlinrel-jax reads only "
            f"format {FORMAT_VERSION}: upgrade onlinrel-jax"
        )
    return migrated(result)


def save_figure(figure: "Figure", stem: PathLike) -> list[Path]:
    """Write `stem`.png and `stem`.pdf."""
    import matplotlib

    paths = [Path(f"{stem}{suffix}") for suffix in (".png", ".pdf")]
    with matplotlib.rc_context({"pdf.fonttype": 42}):  # Publishers refuse the default, Type 3.
        for path in paths:
            with replacing(path) as scratch:
                figure.savefig(scratch, dpi=200)
    return paths


def prepare_folder(folder: PathLike) -> Path:
    """Make the folder and try it, so that a bad path fails before the work and not after."""
    folder = Path(folder).expanduser()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise SettingError(f"cannot write to the folder {folder}: {error.strerror}") from error
    return folder
