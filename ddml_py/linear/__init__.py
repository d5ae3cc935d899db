"""Least squares, collinearity, absorbed effects and the sandwich."""
