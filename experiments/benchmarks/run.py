"""Time simstudy beside each peer that is installed: python experiments/benchmarks/run.py [ROW...]

Every row runs in a fresh process, on one thread unless it is about workers. Peers are found on PATH: jx (JanusX),
gemma, plink2, and Rscript with rrBLUP and BGLR. A row fails if a peer's answer differs from ours. It needs Linux.
"""

import os
import subprocess
import sys


def rows():
    import features
    import fitting
    import sampling
    import simulating
    import studies

    return {
        name: row for module in (simulating, fitting, sampling, studies, features) for name, row in module.ROWS.items()
    }


if sys.argv[1:2] == ["--here"]:
    rows()[sys.argv[2]]()
else:
    if unknown := set(sys.argv[1:]) - set(rows()):
        sys.exit(f"unknown row {unknown}; known: {' '.join(rows())}")
    # Where these two are set they hold OpenBLAS to an older kernel, for the peers as for us.
    environment = {k: v for k, v in os.environ.items() if k not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")}
    environment |= dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "RAYON_NUM_THREADS"), "1")
    commands = [[sys.executable, "-u", __file__, "--here", name] for name in sys.argv[1:] or rows()]
    sys.exit(max([subprocess.run(command, env=environment).returncode != 0 for command in commands]))
