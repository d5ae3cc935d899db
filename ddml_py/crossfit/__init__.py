"""Drawing, running and stacking the first-stage fits."""
