"""Timing, reporting, and data to time on."""

import atexit
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import simstudy as ss
from simstudy.data.cache import stages


def timed(work, repeats=3, before=stages.clear):
    """The seconds of each repeat, from an empty stage cache, and the last result."""
    seconds, result = [], None
    for _ in range(repeats):
        result = None
        before()
        start = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - start)
    return seconds, result


def program(arguments, folder, repeats=1):
    command = list(map(str, arguments))
    return timed(lambda: subprocess.run(command, cwd=folder, check=True, capture_output=True), repeats)[0]


def peak(code, folder, *arguments):
    """The megabytes that some Python needs in a process of its own, as Linux counts them."""
    tell = "import atexit; atexit.register(lambda: print(open('/proc/self/status').read()))"
    command = [sys.executable, "-c", f"{tell}; {code}", *arguments]
    output = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout
    return int(re.search(r"VmHWM:\s*(\d+)", output)[1]) / 1e3


def spread(seconds):
    scale, unit = (1e3, "ms") if median(seconds) < 0.1 else (1, "s")
    return f"{scale * median(seconds):.3g} {unit} ({scale * min(seconds):.3g} to {scale * max(seconds):.3g})"


def report(what, ours, **peers):
    print(f"{what}: {spread(ours)}")
    for name, seconds in peers.items():
        print(f"    {name.replace('_', ' ')}: {spread(seconds)}, {median(seconds) / median(ours):.2f} times ours")


def scratch():
    folder = tempfile.mkdtemp(prefix="simstudy-benchmark-")
    atexit.register(shutil.rmtree, folder)
    return Path(folder)


def herd(sizes, markers, *, traits=None, generations=3, **recording):
    """`sizes` genotyped and recorded animals by population, in the last generations of a pedigree."""
    traits = traits or ss.Traits({"y": 0.3}, population_correlation=0.7)
    kept = tuple(range(2, generations + 2))
    scenario = ss.Scenario(
        genome=ss.Genome.uniform(chromosomes=29, centimorgans=94),
        founders=ss.Founders.split(dict.fromkeys(sizes, 100), ancestral_size=100, generations_ago=30),
        chip=ss.Chip(markers),
        traits=traits,
        breeding=[
            ss.Breed(name, generations=generations + 1, sires=25, offspring=size // generations, mating="random")
            for name, size in sizes.items()
        ],
        recording=ss.Recording(**{"genotyped": kept, "pedigree_from": 2} | recording),
    )
    return ss.simulate(scenario, seed=1)
