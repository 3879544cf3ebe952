"""Named arrays that a study keeps beside its cube: one file per cell and name, with no pickle in it."""

import hashlib
import io
import os
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from simstudy.data.errors import require_known
from simstudy.results import journal
from simstudy.results.design import Key
from simstudy.results.files import replace_file

if TYPE_CHECKING:
    import xarray as xr


def _path(folder: Path, key: Key, name: str) -> Path:
    return folder / "arrays" / f"{key.name}-{hashlib.sha256(name.encode()).hexdigest()[:8]}.npz"


def encode(name: str, table: pd.DataFrame) -> bytes:
    """A table of numbers with its labels. Unnamed axes are named after the array."""
    levels = [table.index.get_level_values(k) for k in range(table.index.nlevels)] + [table.columns]
    names = [str(level.name or f"{name}_{k}") for k, level in enumerate(levels)]
    labels = [level.to_numpy() if level.dtype.kind in "iuf" else np.array(list(map(str, level))) for level in levels]
    buffer = io.BytesIO()
    np.savez_compressed(buffer, *labels, values=table.to_numpy(float), dimensions=np.array(names))
    return buffer.getvalue()


def store(folder: Path, key: Key, name: str, content: bytes) -> None:
    replace_file(_path(folder, key, name), content)


def _decode(path: Path) -> pd.Series:
    with np.load(path, allow_pickle=False) as file:
        names, values = file["dimensions"].tolist(), file["values"]
        *rows, columns = (file[f"arr_{k}"] for k in range(len(names)))
    levels = [*(np.repeat(level, len(columns)) for level in rows), np.tile(columns, len(values))]
    return pd.Series(values.ravel(), pd.MultiIndex.from_arrays(levels, names=names))


def load_arrays(folder: str | os.PathLike[str], name: str) -> "xr.DataArray":
    """An array that the study kept, with the cube's dimensions in front of its own; NaN where a cell has none."""
    import xarray as xr

    folder = Path(folder)
    design, kept = journal.require_latest(folder).design, defaultdict(set)
    for key, record in journal.records(folder):
        for stored in record.get("arrays", ()):
            kept[stored].add(key)
    keys = {cell: design.key(cell) for cell in design.cells()}
    require_known("kept array", [name], [stored for stored in kept if not kept[stored].isdisjoint(keys.values())])
    cells = [cell for cell, key in keys.items() if key in kept[name]]
    parts = {tuple(design.describe(cell).values()): _decode(_path(folder, keys[cell], name)) for cell in cells}
    whole = pd.concat(parts, names=list(design.describe(cells[0])))
    codes, labels = zip(
        *(pd.factorize(whole.index.get_level_values(level)) for level in whole.index.names), strict=True
    )
    values = np.full([len(level) for level in labels], np.nan)
    values[codes] = whole.to_numpy()
    return xr.DataArray(values, [np.array(level.tolist()) for level in labels], whole.index.names, name)
