"""Guo et al. 2014's Tables 1 to 4 beside ours, from the stored cube: python analysis/guo2014.py [FOLDER]"""

from itertools import product

import pandas as pd
from common import beside, stored, write
from matplotlib.figure import Figure

import simstudy as ss

cube = stored("guo2014").squeeze("population", drop=True)

# The paper's numbers. Rows are CASES; columns are each model with each response, as in COLUMNS.
CASES = [("I", "none"), ("I", "I"), ("II", "none"), ("II", "II")]
RESPONSES = ["EBV_m", "EBV_s"]
COLUMNS = list(product(["single-trait", "two-trait"], RESPONSES))
TABLE_1 = {
    ("Reliability, reference bulls", "response_reliability"): [[0.952, 0.951], [0.822, 0.792]],
    ("Reliability, validation bulls", "response_test_reliability"): [[0.350, 0.348], [0.229, 0.182]],
    ("Slope, validation bulls", "response_test_slope"): [[0.971, 0.970], [0.919, 0.905]],
}
RELIABILITY = [
    [0.874, 0.873, 0.874, 0.873],
    [0.474, 0.473, 0.616, 0.584],
    [0.718, 0.723, 0.725, 0.756],
    [0.373, 0.338, 0.554, 0.549],
]
T_VALUES = [[0.000, 0.000], [7.156, 6.237], [0.718, 2.701], [8.079, 8.883]]
SLOPE = [
    [1.105, 1.108, 1.105, 1.112],
    [1.066, 1.071, 1.089, 1.084],
    [1.240, 1.486, 1.250, 1.516],
    [1.212, 1.444, 1.190, 1.567],
]
RESCALED = [
    [1.002, 1.006, 1.003, 1.008],
    [0.959, 0.964, 0.980, 0.975],
    [0.875, 1.048, 0.880, 1.069],
    [0.848, 1.010, 0.832, 1.095],
]

single, joint = cube.accuracy.transpose("model", ...).drop_vars("model")
cube["t"] = ss.stats.hotelling_williams(joint, single, cube.model_correlation, cube.n_test.isel(model=0, drop=True))[0]
summary = ss.summarize(cube)


def ours(variable, **place):
    return summary[variable].sel(place).sel(statistic=["mean", "se"]).values


def entry(variable, paper, **place):
    return beside(summary[variable].sel(place), paper)


def case_name(trait, missing):
    return f"{trait}, {'complete' if missing == 'none' else '90% missing'}"


def by_case(variable, paper, columns):
    rows = {
        case_name(trait, missing): {
            ", ".join(place.values()): entry(variable, number, trait=trait, missing=missing, **place)
            for place, number in zip(columns, numbers, strict=True)
        }
        for (trait, missing), numbers in zip(CASES, paper, strict=True)
    }
    return pd.DataFrame(rows).T.rename_axis("Trait")


fits = [{"model": model, "response": response} for model, response in COLUMNS]
first = {
    title: {
        f"{trait}, {response}": entry(variable, paper[i][j], trait=trait, response=response, missing="none")
        for (i, trait), (j, response) in product(enumerate(["I", "II"]), enumerate(RESPONSES))
    }
    for (title, variable), paper in TABLE_1.items()
}
tables = {
    "Table 1: the EBVs": pd.DataFrame(first).T.rename_axis("Of the EBVs"),
    "Table 2: reliability of GEBVs": by_case("reliability", RELIABILITY, fits),
    "Table 3: Hotelling-Williams t, two-trait against single-trait": by_case(
        "t", T_VALUES, [{"response": r} for r in RESPONSES]
    ),
    "Table 4: slope of true values on GEBVs": by_case("slope", SLOPE, fits),
    "Table 4: the slope after rescaling": by_case("rescaled_slope", RESCALED, fits),
}

figure = Figure(figsize=(7.2, 2.8), layout="constrained")
for axes, response in zip(figure.subplots(1, 2, sharey=True), RESPONSES, strict=True):
    for model, shift, colour in (("single-trait", -0.15, "#0072B2"), ("two-trait", 0.15, "#D55E00")):
        mean, se = zip(
            *(ours("reliability", trait=t, missing=m, model=model, response=response) for t, m in CASES), strict=True
        )
        places, paper = [k + shift for k in range(4)], [row[COLUMNS.index((model, response))] for row in RELIABILITY]
        axes.errorbar(places, mean, se, fmt="o", color=colour, markersize=4, label=f"{model}, ours ± SE")
        axes.plot(places, paper, "x", color=colour, label=f"{model}, paper")
    axes.set_xticks(range(4), [f"Trait {case_name(*case)}".replace(", ", "\n") for case in CASES], fontsize=8)
    axes.set_title(f"Response {response}", fontsize=10)
    axes.spines[["top", "right"]].set_visible(False)
figure.axes[0].set_ylabel("Reliability of GEBVs")
figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False, fontsize=8)
write("guo2014", tables, {"": figure})
