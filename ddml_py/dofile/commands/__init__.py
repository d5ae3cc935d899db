"""The commands of a do-file, one module for each family."""
