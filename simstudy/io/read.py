"""A user's files as one `Dataset`."""

import os
from collections.abc import Sequence
from dataclasses import KW_ONLY
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from pydantic import BeforeValidator

from simstudy.data.cache import stages
from simstudy.data.dataset import Dataset
from simstudy.data.errors import InputError, some
from simstudy.data.keys import digest, file_digest
from simstudy.data.spec import Frequency, Names, Share, spec
from simstudy.io.genotypes import controlled, files_of, read_genotypes
from simstudy.io.tables import Table, read_table

Location = str | os.PathLike[str]
_LIKELY_CODES = (-9, -99, -999, -9999)
_SEXES = {"m": "M", "male": "M", "1": "M", "f": "F", "female": "F", "2": "F"}


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple | pd.Index) else [value]


@spec
class _Options:
    _: KW_ONLY
    traits: Annotated[Names, BeforeValidator(_listed)]
    population: str | Literal[False] | None
    id_column: str | None
    classes: Names
    numbers: Names
    missing: Annotated[tuple[float | str, ...], BeforeValidator(_listed)] | None
    min_call_rate: Share
    min_maf: Frequency


_Options.__name__ = "read_data"


def read_data(
    *,
    phenotypes: Location,
    traits: str | Sequence[str],
    genotypes: Location | Sequence[Location] | None = None,
    pedigree: Location | None = None,
    population: str | Literal[False] | None = None,
    id_column: str | None = None,
    classes: Sequence[str] = (),
    numbers: Sequence[str] = (),
    missing: float | str | Sequence[float | str] | None = None,
    min_call_rate: float = 0.0,
    min_maf: float = 0.0,
) -> Dataset:
    """Read files into a `Dataset`, whose ``account`` says what was read, matched, dropped and filled.

    Parameters
    ----------
    phenotypes
        A table with one row per individual. Its other columns become covariates.
    traits
        The columns to predict.
    genotypes
        PLINK bed or ped files (either one, or their prefix), a VCF, or a table of dosages; or a list of them.
    pedigree
        A table with columns id, sire and dam. By default the parents in PLINK's files, if they name any.
    population
        A phenotype column, "FID" for PLINK's family id, or False for one population. By default a column called
        population; else the family id, if it names 2 to 30 groups of at least 5 individuals on average.
    id_column
        By default the phenotype column called id, IID, animal or the like; else the first.
    classes, numbers
        Covariates to keep as labels, or to read as quantities. It matters for whole numbers such as herd or parity.
    missing
        Codes such as -99 that mean "no record", besides NA, "." and an empty cell. Left out, a likely code is refused;
        give ``[]`` if such values are real.
    min_call_rate, min_maf
        Markers below either are dropped.
    """
    given: dict[str, Any] = {"traits": traits, "classes": classes, "numbers": numbers, "missing": missing}
    options = _Options(
        **given, population=population, id_column=id_column, min_call_rate=min_call_rate, min_maf=min_maf
    )
    if not options.traits:
        raise InputError("read_data: traits needs at least one column")
    sets = [] if genotypes is None else [files_of(Path(path)) for path in _listed(genotypes)]
    records, parents = Path(phenotypes), None if pedigree is None else Path(pedigree)
    paths = [records, *([parents] if parents else []), *(path for files in sets for path in files)]
    hashes = [(path.name, file_digest(path)) for path in paths]

    def read() -> Dataset:
        data = _assemble(records, parents, [files[0] for files in sets], options)
        data.sources = {name if dict(hashes)[name] == key else f"{name} ({key[:8]})": key for name, key in hashes}
        return data

    return stages.get(digest("read", hashes, parents is None, options), read)


def _assemble(phenotypes: Path, pedigree: Path | None, genotypes: list[Path], options: _Options) -> Dataset:
    column = options.population if options.population and options.population.upper() != "FID" else None
    asked = [*options.traits, *options.classes, *options.numbers, *filter(None, (column, options.id_column))]
    table = read_table(phenotypes, asked)
    ids = table.ids(options.id_column)
    if table.id_position(options.id_column) in map(table.position, options.traits):
        raise InputError(f"{phenotypes}: no id column; call it id, put it first, or name it with id_column")
    records = pd.DataFrame({trait: _records(table, trait, options.missing) for trait in options.traits}).set_axis(ids)
    individuals = _covariates(table, options, column).set_axis(ids)
    counts = ", ".join(f"{count:,} of {trait}" for trait, count in records.count().items())
    account, calls, family = [f"{phenotypes.name}: {len(ids):,} individuals; records: {counts}"], None, None
    parents = None if pedigree is None else _pedigree(pedigree)
    if genotypes:
        reading = read_genotypes(genotypes)
        account += reading.account
        calls, family = controlled(reading.genotypes, options.min_call_rate, options.min_maf, account), reading.family
        account.append(_matched(ids, phenotypes, calls.ids, genotypes[0], required=parents is None))
    if pedigree is not None and parents is not None:
        known = parents.index.append([pd.Index(parents[side].dropna()) for side in parents]).unique()
        account.append(f"{pedigree.name}: {len(parents):,} rows, and {len(known) - len(parents):,} parents without one")
        account.append(_matched(ids, phenotypes, known, pedigree, required=True))
        account += [_matched(calls.ids, genotypes[0], known, pedigree, required=True)] if calls else []
    elif family is not None and family[["sire", "dam"]].notna().any(axis=None):
        parents = family[["sire", "dam"]]
    individuals = _with_family(individuals, family, options.population, records.notna().any(axis=1), account)
    try:
        data = Dataset(phenotypes=records, genotypes=calls, pedigree=parents, individuals=individuals)
    except InputError as error:
        raise InputError(f"{pedigree if 'pedigree' in str(error) and pedigree else phenotypes}: {error}") from None
    sizes = data.individuals["population"].value_counts(sort=False)
    data.account = "\n".join([*account, "populations: " + ", ".join(f"{name} {n:,}" for name, n in sizes.items())])
    return data


def _records(table: Table, trait: str, missing: tuple[float | str, ...] | None) -> pd.Series:
    values = table.number(trait, [code for code in missing or () if isinstance(code, str)])
    values = values.where(~values.isin([code for code in missing or () if not isinstance(code, str)]))
    for code in _LIKELY_CODES if missing is None or missing else ():
        rest, count = values[~values.isin(_LIKELY_CODES)].dropna(), (values == code).sum()
        if count and len(rest) > 1 and code < rest.min() and rest.mean() - code > (4 if count > 1 else 8) * rest.std():
            raise InputError(
                f"{table.path}, line {(values == code).idxmax()}: {trait!r} is {code} in {count:,} rows, far from all "
                f"other values. Pass missing={code} if that means no record, or missing=[] if it is real"
            )
    if values.isna().all():
        raise InputError(f"{table.path}: column {trait!r} has no record")
    return values


def _covariates(table: Table, options: _Options, population: str | None) -> pd.DataFrame:
    """The other columns, each as whole numbers, numbers or text; the standard ones under their standard names."""
    skipped = {table.id_position(options.id_column), *map(table.position, options.traits)}
    roles = {table.position(name): name for name in ("sex", "generation", *options.classes, *options.numbers)}
    columns = {}
    for position, heading in enumerate(table.header):
        name = roles.get(position, heading)
        if position in skipped or not name or name.casefold() in ("population", "id"):
            continue
        values = table.text(position)
        if name == "sex":
            letters = values.str.casefold().map(_SEXES).astype("str")
            values = letters if letters.count() == values.count() else values
        elif name in options.numbers:
            values = table.number(position)
        elif name not in options.classes:
            values = _guessed(table, position, values)
        columns[name] = values
    if (
        options.population is not False
        and (position := table.position(population or options.population or "population")) is not None
    ):
        columns["population"] = table.text(position)
    return pd.DataFrame(columns, table.cells.index)


def _guessed(table: Table, position: int, text: pd.Series) -> pd.Series:
    present = text.dropna()
    if present.empty or present.str.match(r"0\d").any():
        return text
    try:
        values = table.number(position)
    except InputError:
        return text
    return values.astype("Int64") if present.str.fullmatch(r"[-+]?\d{1,15}").all() else values


def _pedigree(path: Path) -> pd.DataFrame:
    table = read_table(path, ["sire", "dam"])
    if table.id_position(None) in (table.position("sire"), table.position("dam")):
        raise InputError(f"{path}: no id column; call it id or put it first")
    ids = table.ids()
    parents = pd.DataFrame({side: table.text(side) for side in ("sire", "dam")}).set_axis(ids)
    for code in ("-", "-1", "-9", "?", "unknown", "Unknown", "UNKNOWN", "none", "None"):
        if code not in ids and (parents == code).any(axis=None):
            raise InputError(f"{path}: parent {code!r} has no row; write an unknown parent as 0, NA or an empty cell")
    parents = parents.where(~parents.apply(lambda side: side.str.fullmatch(r"0+([.,]0+)?")) | parents.isin(ids))
    _refuse_near_misses(pd.Index(pd.concat([parents["sire"], parents["dam"]]).dropna().unique()), path, ids, path)
    return parents


def _refuse_near_misses(ids: pd.Index, path: Path, others: pd.Index, other_path: Path) -> None:
    """An id that matches only if zeros or letter case are ignored was probably mangled by a spreadsheet."""
    lone = ids[~ids.isin(others)]
    if lone.empty:
        return

    def loosely(index: pd.Index) -> pd.Index:
        return index.str.casefold().str.lstrip("0").str.removesuffix(".0")

    spare = others if path == other_path else others[~others.isin(ids)]
    if (near := loosely(lone).isin(loosely(spare))).any():
        twin = spare[loosely(spare) == loosely(lone[near])[0]][0]
        raise InputError(f"{path}: id {lone[near][0]!r} is not in {other_path.name}, which has {twin!r}; ids are text")


def _matched(ids: pd.Index, path: Path, others: pd.Index, other_path: Path, required: bool) -> str:
    _refuse_near_misses(ids, path, others, other_path)
    found = ids.isin(others)
    if required and not found.any():
        raise InputError(f"{path}: no id ({some(ids, 3)}) matches one in {other_path.name} ({some(others, 3)})")
    rest = f"; not {some(ids[~found], 3)}" if not found.all() else ""
    return f"matched: {found.sum():,} of the {len(ids):,} ids of {path.name} are in {other_path.name}{rest}"


def _with_family(
    individuals: pd.DataFrame, family: pd.DataFrame | None, population: Any, recorded: pd.Series, account: list[str]
) -> pd.DataFrame:
    """Add what only PLINK's files say: sex, family and perhaps population."""
    asked = isinstance(population, str) and "population" not in individuals
    if family is None:
        if asked:
            raise InputError("read_data: population = 'FID' needs PLINK genotypes, or a phenotype column of that name")
        return individuals
    table = individuals.reindex(individuals.index.union(family.index, sort=False))
    for name in ("sex", "family"):
        if name not in table:
            table[name] = family[name]
    groups = family["family"].nunique()
    if "population" in table:
        # Those who have no phenotype row can still be placed if the family ids are the same populations.
        table["population"] = table["population"].fillna(
            family["family"].where(family["family"].isin(table["population"]))
        )
    elif asked or (population is None and 2 <= groups <= min(30, len(family) / 5) and not family["family"].hasnans):
        table["population"] = family["family"]
        if unplaced := np.sum(recorded & table["population"].reindex(recorded.index).isna()):
            table.loc[recorded.index[recorded], "population"] = table["population"].fillna("unknown")
        account.append(f"populations are PLINK's family ids; {unplaced:,} recorded individuals have none")
    return table
