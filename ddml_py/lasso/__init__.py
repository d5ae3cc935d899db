"""One coordinate sweep, and the drivers that differ in order and stopping."""
