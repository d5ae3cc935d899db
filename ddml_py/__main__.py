"""`python -m ddml_py` is the `ddml` command."""

from ddml_py.cli import main

if __name__ == "__main__":
    main(prog_name="ddml")
