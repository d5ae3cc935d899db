"""The single-equation commands: from a design to a result."""
