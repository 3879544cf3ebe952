"""Declaring a study, planning it and running it."""
