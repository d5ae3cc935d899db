"""The models by name."""

from ddml_py.models import interactive, linear

MODELS = {
    "partial": linear.PARTIAL,
    "iv": linear.IV,
    "fiv": linear.FLEXIBLE_IV,
    "interactive": interactive.INTERACTIVE,
    "interactiveiv": interactive.INTERACTIVE_IV,
}
