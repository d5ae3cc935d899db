"""Stata's and R's generators, and their fold rules."""
