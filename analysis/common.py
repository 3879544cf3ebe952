"""What the three scripts share. Each writes to the folder on its command line, or else to analysis/output."""

import sys
from pathlib import Path

import simstudy as ss

OUT = Path(sys.argv[1] if len(sys.argv) > 1 else Path(__file__).with_name("output"))
OUT.mkdir(parents=True, exist_ok=True)


def stored(name):
    return ss.load(Path(__file__).parents[1] / f"experiments/results/{name}.nc")


def beside(summary, paper=None, digits=3):
    """Our mean and standard error, with the paper's figure in brackets."""
    mean, se, n = summary.sel(statistic=["mean", "se", "n"]).values
    ours = f"{mean:z.{digits}f} ± {se:.{digits}f}" if n > 2 else "too few"
    return (ours + ("" if paper is None else f" ({paper:.{digits}f})")).replace("-", "−")


def write(name, tables, figures):
    text = "\n\n".join(f"### {title}\n\n{ss.tables.markdown(table).strip()}" for title, table in tables.items())
    (OUT / f"{name}.md").write_text(text + "\n", encoding="utf-8")
    print(text)
    for label, figure in figures.items():
        figure.savefig(OUT / f"{name}{label}.png", dpi=130)
