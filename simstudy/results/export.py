"""A cube as files: NetCDF and CSV."""

import io
import os
from pathlib import Path

import xarray as xr

from simstudy.io.export import to_csv
from simstudy.results.files import replace_file


def save(cube: xr.Dataset, path: str | os.PathLike[str]) -> None:
    """Write a cube as NetCDF, replacing any earlier file only once the new one is whole."""
    packed = {
        name: {"dtype": "S1", "compression": "gzip"} if variable.dtype == object else {"compression": "gzip"}
        for name, variable in cube.data_vars.items()
        if variable.size > 2000
    }
    replace_file(Path(path), cube.to_netcdf(engine="h5netcdf", encoding=packed))


def export(cube: xr.Dataset, folder: Path) -> None:
    """Write ``cube.nc``, and as ``cube.csv`` a row per cell with every variable that fits on it."""
    save(cube, folder / "cube.nc")
    widest = (
        cube["accuracy"] if "accuracy" in cube else max(cube.data_vars.values(), key=lambda variable: variable.size)
    )
    fitting = [name for name, variable in cube.data_vars.items() if set(variable.dims) <= set(widest.dims)]
    to_csv(cube[fitting].to_dataframe(list(widest.dims)).reset_index(), text := io.BytesIO())
    replace_file(folder / "cube.csv", text.getbuffer())
