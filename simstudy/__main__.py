"""``python -m simstudy``."""

from simstudy.cli import app

app(prog_name="simstudy")
