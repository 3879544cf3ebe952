"""Population structure: Fst, linkage disequilibrium, principal components and genetic distance."""

from simstudy.popgen.differentiation import fst, marker_fst
from simstudy.popgen.linkage import adjacent_r2, ld_consistency, ld_decay, ld_pairs
from simstudy.popgen.structure import mean_distance, pca

__all__ = ["adjacent_r2", "fst", "ld_consistency", "ld_decay", "ld_pairs", "marker_fst", "mean_distance", "pca"]
