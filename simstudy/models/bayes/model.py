"""What every Bayesian model shares: its keywords, and the way from a data set to a chain and back."""

from dataclasses import KW_ONLY, dataclass, replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from simstudy.data.crossproduct import Centred
from simstudy.data.dataset import Dataset
from simstudy.data.errors import InputError
from simstudy.data.prediction import Flag, Prediction
from simstudy.data.size import Size
from simstudy.data.spec import Count, Names, Positive, Whole, spec
from simstudy.models.bayes.markers import lay_out
from simstudy.models.bayes.priors import Covariances
from simstudy.models.bayes.run import MOST_R_HAT, Posterior, run
from simstudy.models.bayes.sampler import Chain, Mixture
from simstudy.models.covariances import Channel, labels
from simstudy.models.design import fixed_design
from simstudy.popgen.populations import genotypes_of

#: How many individuals per population have their predictions followed for the Monte Carlo error.
_WATCHED = 128


class Prior(NamedTuple):
    block: np.ndarray
    effects: Covariances
    residuals: Covariances
    mixture: Mixture


@dataclass(frozen=True, eq=False)
class Group:
    """The individuals who share a set of marker effects. Rows are those of the genotypes."""

    channel: Channel
    members: np.ndarray
    #: Everyone's genotypes, centred on the training individuals' means.
    z: Centred
    training: np.ndarray
    y: np.ndarray
    #: An orthonormal basis of the fixed effects.
    basis: np.ndarray

    @property
    def adjusted(self) -> np.ndarray:
        return self.y - self.basis @ (self.basis.T @ self.y)

    @property
    def variance(self) -> float:
        """Of the records about their fixed effects."""
        return float(self.adjusted @ self.adjusted / (len(self.y) - self.basis.shape[1]))


def start(groups: list[Group], prior: Prior) -> Chain:
    """A chain with no marker effects yet, and records that are already adjusted for least-squares fixed effects."""
    markers = lay_out([group.z.take(group.training) for group in groups])
    owner = np.repeat(np.arange(len(groups)), [group.basis.shape[1] for group in groups])
    y, basis = np.zeros(markers.starts[-1]), np.zeros((len(owner), markers.starts[-1]))
    for number, (group, first) in enumerate(zip(groups, markers.starts, strict=False)):
        y[first : first + len(group.y)] = group.adjusted
        basis[owner == number, first : first + len(group.y)] = group.basis.T
    return Chain(
        markers, y, basis, owner, *prior, np.zeros((len(prior.block), len(groups))), 0 * y, y.astype(np.float32)
    )


@spec
class BayesianModel:
    """The keywords of every Bayesian model. Traits are fitted one at a time, on the genotyped individuals.

    Parameters
    ----------
    iterations
        The chain's whole length. By default it runs until the Monte Carlo error of the predictions is below
        `tolerance` times their standard deviation, or until `max_iterations`.
    burn_in
        By default a fifth of `iterations`, or 500.
    thin
        Keep every so many samples.
    fixed
        Columns of the individuals, with flat priors. Each population has its own mean.
    """

    _: KW_ONLY
    iterations: Count | None = None
    burn_in: Whole | None = None
    thin: Count = 1
    fixed: Names = ()
    tolerance: Positive = 0.05
    max_iterations: Count = 30_000

    #: Whether each population has its own marker effects.
    by_population = False

    def __post_init__(self) -> None:
        if self._burn_in + self.thin > (length := self.iterations or self.max_iterations):
            raise InputError(
                f"burn_in = {self._burn_in:,} and thin = {self.thin} leave no sample of {length:,} iterations"
            )

    @property
    def _burn_in(self) -> int:
        usual = self.iterations // 5 if self.iterations else min(500, self.max_iterations // 5)
        return usual if self.burn_in is None else self.burn_in

    def _prior(self, data: Dataset, groups: list[Group]) -> Prior:
        raise InputError("use MbBayesAB, or one of BayesRidge, BayesA, BayesB, BayesC and BayesR")

    def _groups(self, data: Dataset, trait: str, flags: list[Flag]) -> list[Group]:
        genotypes, people = genotypes_of(data), data.individuals.iloc[data.genotyped]
        records, groups = data.phenotypes[trait].to_numpy()[data.genotyped], []
        names: list[Any] = data.populations if self.by_population and len(data.populations) > 1 else [None]
        order = genotypes.ids.argsort()  # so that the rounding, and with it the chain, is the same in any row order
        for name in names:
            members = order if name is None else order[(people["population"] == name).to_numpy()[order]]
            training = members[np.isfinite(records[members])]
            design = fixed_design(people.iloc[training], self.fixed)[0].toarray()
            if len(design) > design.shape[1] + 1 and (own := genotypes.take(training)).counts.varies.any():
                z = replace(Centred.of(own), planes=genotypes.planes, groups=np.zeros(len(records), int))
                group = Group(Channel(name, trait), members, z, training, records[training], np.linalg.qr(design)[0])
                if group.variance > 1e-20 * np.square(group.y).mean():
                    groups.append(group)
                    continue
            reason = f"the {len(design)} usable records of {Channel(name, trait)} are too few or all alike"
            flags.append(Flag("not_applicable", reason, trait, name))
        return groups

    def predict(self, data: Dataset, rng: np.random.Generator | int | None = None) -> Prediction:
        """Posterior means for everyone genotyped."""
        rng, flags, fits = np.random.default_rng(rng), list[Flag](), []
        for trait in data.traits:
            if groups := self._groups(data, trait, flags):
                chain = start(groups, self._prior(data, groups))
                posterior = run(
                    chain,
                    [group.z.take(_watched(data, group)) for group in groups],
                    rng,
                    burn_in=self._burn_in,
                    thin=self.thin,
                    iterations=self.iterations or self.max_iterations,
                    tolerance=None if self.iterations else self.tolerance,
                )
                fits.append((groups, chain.block, chain.markers.starts, posterior))
        return self._assemble(data, fits, flags)

    def _assemble(
        self, data: Dataset, fits: list[tuple[list[Group], np.ndarray, np.ndarray, Posterior]], flags: list[Flag]
    ) -> Prediction:
        genotypes = genotypes_of(data)
        values, fixed = np.full((2, len(genotypes.ids), len(data.traits)), np.nan)
        diagnostics: dict[str, dict[Any, float]] = {}
        channels = [group.channel for groups, *_ in fits for group in groups]
        genetic, residual, local = np.zeros((len(channels), len(channels))), np.zeros(len(channels)), []
        for groups, block, starts, posterior in fits:
            p, first = len(groups), channels.index(groups[0].channel)
            correlation = np.eye(p)
            correlation[np.triu_indices(p, 1)] = correlation.T[np.triu_indices(p, 1)] = posterior.means[2 * p :]
            spread = np.sqrt(posterior.means[p : 2 * p])
            genetic[first : first + p, first : first + p] = correlation * np.outer(spread, spread)
            residual[first : first + p] = posterior.means[:p]
            local += _block_table(genotypes.markers, groups, block, posterior)
            for a, group in enumerate(groups):
                column = data.traits.index(group.channel.trait)
                values[group.members, column] = group.z.take(group.members).dot(posterior.effects[:, [a]])[:, 0]
                fixed[group.training, column] = (
                    group.y - group.adjusted + posterior.fixed_fit[starts[a] :][: len(group.y)]
                )
                numbers = {
                    "estimated_genetic_variance": spread[a] ** 2,
                    "estimated_residual_variance": posterior.means[a],
                    "estimated_h2": spread[a] ** 2 / (spread[a] ** 2 + posterior.means[a]),
                    "chain_length": posterior.iterations,
                    "effective_sample_size": posterior.effective_size[a],
                    "r_hat": posterior.r_hat[a],
                    "monte_carlo_error": posterior.error[a],
                } | ({"estimated_population_correlation": (correlation[a].sum() - 1) / (p - 1)} if p > 1 else {})
                for name, number in numbers.items():
                    diagnostics.setdefault(name, {})[group.channel.label] = float(number)
                allowed = self.tolerance * (2 if self.iterations else 1)
                if not (posterior.r_hat[a] <= MOST_R_HAT and posterior.error[a] <= allowed):
                    reason = f"the chain ended with R-hat above {MOST_R_HAT} or Monte Carlo error above {allowed:g}"
                    flags.append(Flag("not_converged", reason, group.channel.trait, group.channel.population))
        predicted = pd.DataFrame(values, genotypes.ids, data.phenotypes.columns)
        if not fits:
            return Prediction(predicted, flags=tuple(flags))
        index = labels(channels)
        return Prediction(
            predicted,
            genetic_covariance=pd.DataFrame(genetic, index, index),
            residual_covariance=pd.DataFrame(np.diag(residual), index, index),
            fixed_part=pd.DataFrame(fixed, genotypes.ids, data.phenotypes.columns),
            marker_effects=pd.DataFrame(np.hstack([fit[-1].effects for fit in fits]), genotypes.markers.index, index),
            diagnostics=diagnostics,
            arrays={"block_correlations": pd.concat(local).rename_axis(columns="block_column")} if local else {},
            flags=tuple(flags),
        )

    def memory(self, size: Size) -> int:
        """Roughly the bytes that a fit needs."""
        return size.genotyped * size.markers + 2000 * size.markers


def _watched(data: Dataset, group: Group) -> np.ndarray:
    """Targets if there are enough of them, since theirs are the predictions that count."""
    targets = group.members[genotypes_of(data).ids[group.members].isin(data.targets)]
    rows = targets if len(targets) >= 20 else group.members
    return rows[np.linspace(0, len(rows) - 1, min(len(rows), _WATCHED)).astype(int)]


def _block_table(
    markers: pd.DataFrame, groups: list[Group], block: np.ndarray, posterior: Posterior
) -> list[pd.DataFrame]:
    """Per pair of populations: where each block lies (chromosomes numbered from 1), its correlation and 95% interval."""
    if len(groups) == 1:
        return []
    places = markers.assign(chromosome=pd.factorize(markers["chromosome"])[0] + 1).groupby(block)
    where = places.agg(chromosome=("chromosome", "first"), start=("position", "first"), end=("position", "last"))
    tables = []
    for (a, b), (mean, lower, upper) in zip(
        combinations(groups, 2), posterior.correlations.swapaxes(1, 2), strict=True
    ):
        levels = [[a.channel.trait], [f"{a.channel.population}-{b.channel.population}"], range(len(where))]
        index = pd.MultiIndex.from_product(levels, names=["trait", "population_pair", "genome_block"])
        tables.append(where.assign(correlation=mean, lower=lower, upper=upper).set_axis(index))
    return tables
