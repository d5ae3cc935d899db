"""Figures printed by Stata and R, checked through the public interface."""
