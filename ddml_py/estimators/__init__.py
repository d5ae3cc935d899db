"""From a design to a result, for each command."""
