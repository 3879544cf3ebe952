"""Time simstudy beside each peer that is installed: python experiments/benchmarks/run.py [ROW...]

Every row runs in a fresh process, on one thread unless it is about workers. Peers are found on PATH: jx (JanusX),
gemma, and Rscript with BGLR.
"""

import os
import resource
import subprocess
import sys


def rows():
    import fitting
    import sampling
    import simulating
    import studies

    return {name: row for module in (simulating, fitting, sampling, studies) for name, row in module.ROWS.items()}


if sys.argv[1:2] == ["--here"]:
    rows()[sys.argv[2]]()
    print(f"    peak memory of the row, making its data included: {resource.getrusage(0).ru_maxrss / 1e6:.2f} GB")
else:
    if unknown := set(sys.argv[1:]) - set(rows()):
        sys.exit(f"unknown row {unknown}; known: {' '.join(rows())}")
    # Where these two are set they hold OpenBLAS to an older kernel, for the peers as for us.
    environment = {k: v for k, v in os.environ.items() if k not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")}
    environment |= dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "RAYON_NUM_THREADS"), "1")
    commands = [[sys.executable, "-u", __file__, "--here", name] for name in sys.argv[1:] or rows()]
    sys.exit(max([subprocess.run(command, env=environment).returncode != 0 for command in commands]))
