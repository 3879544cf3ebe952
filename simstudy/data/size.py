"""The size of a data set that does not exist yet."""

from typing import NamedTuple


class Size(NamedTuple):
    """How large a replicate will be, known before it is made."""

    individuals: int
    recorded: int
    genotyped: int
    markers: int
    traits: int
    #: Peak bytes for making and holding it.
    memory: int
