"""From a data set to the records and genotypes that one chain is fitted to."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from simstudy.data.crossproduct import Centred
from simstudy.data.dataset import Dataset
from simstudy.data.prediction import Flag
from simstudy.models.covariances import Channel
from simstudy.models.design import fixed_design
from simstudy.popgen.populations import genotypes_of

#: How many individuals per group have their predictions followed for the Monte Carlo error.
_WATCHED = 128


@dataclass(frozen=True, eq=False)
class Group:
    """The individuals who share a set of marker effects. Rows are those of the genotypes."""

    channel: Channel
    members: np.ndarray
    #: Everyone's genotypes, centred on the training individuals' means.
    z: Centred
    #: The markers that vary among them, and Σ 2p(1 - p) over those.
    varies: np.ndarray
    heterozygosity: float
    training: np.ndarray
    y: np.ndarray
    #: An orthonormal basis of the fixed effects.
    basis: np.ndarray

    def fixed_fit(self, values: np.ndarray) -> np.ndarray:
        """The least-squares fit of the fixed effects to a value per record."""
        return self.basis @ (self.basis.T @ values)

    @property
    def variance(self) -> float:
        """Of the records about their fixed effects."""
        return float(np.square(self.y - self.fixed_fit(self.y)).sum() / (len(self.y) - self.basis.shape[1]))

    def watched(self, data: Dataset) -> Centred:
        """Targets if there are enough of them, since theirs are the predictions that count.

        They are centred within population, or a gap between breeds would make any error look small.
        """
        genotypes = genotypes_of(data)
        targets = self.members[genotypes.ids[self.members].isin(data.targets)]
        rows = targets if len(targets) >= 20 else self.members
        rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), _WATCHED)).astype(int)]
        populations = np.unique(data.population_codes[data.genotyped[rows]], return_inverse=True)[1]
        return Centred.of(genotypes.take(rows), populations)


def groups_of(data: Dataset, trait: str, fixed: Sequence[str], by_population: bool) -> tuple[list[Group], list[Flag]]:
    """The groups that can be fitted, and a flag for each that cannot."""
    genotypes, people = genotypes_of(data), data.individuals.iloc[data.genotyped]
    records, groups, flags = data.phenotypes[trait].to_numpy()[data.genotyped], [], []
    names: list[Any] = data.populations if by_population and len(data.populations) > 1 else [None]
    order = genotypes.ids.argsort()  # so that the rounding, and with it the chain, is the same in any row order
    for name in names:
        members = order if name is None else order[(people["population"] == name).to_numpy()[order]]
        channel, training = Channel(name, trait), members[np.isfinite(records[members])]
        design = fixed_design(people.iloc[training], fixed)[0].toarray()
        if len(design) > design.shape[1] + 1 and (own := genotypes.take(training)).counts.varies.any():
            z = replace(Centred.of(own), planes=genotypes.planes, groups=np.zeros(len(records), int))
            varies, basis = own.counts.varies, np.linalg.qr(design)[0]
            heterozygosity = 2 * own.counts.frequency[varies] @ (1 - own.counts.frequency[varies])
            group = Group(channel, members, z, varies, heterozygosity, training, records[training], basis)
            if group.variance > 1e-20 * np.square(group.y).mean():
                groups.append(group)
                continue
        reason = f"the {len(design)} usable records of {channel} are too few or all alike"
        flags.append(Flag("not_applicable", reason, trait, name))
    return groups, flags
