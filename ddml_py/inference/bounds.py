"""An interval for a parameter that is only known to lie between two estimates."""

from scipy import special

from ddml_py.inference.estimates import Estimates


def imbens_manski(estimates: Estimates, level: float) -> tuple[float, float]:
    """It covers the parameter, and not the whole range. The two terms are the lower and the upper bound."""
    from scipy.optimize import brentq

    (lower, upper), se, dof = estimates.coef, estimates.se, estimates.dofs.min()
    width = max(upper - lower, 0) / se.max() if se.max() else 0.0

    def below(value: float) -> float:
        return float(special.ndtr(value) if estimates.is_normal else special.stdtr(dof, value))

    one_sided, two_sided = (estimates.quantiles(share).max() for share in (level, (1 + level) / 2))
    multiple = brentq(lambda z: below(z + width) - below(-z) - level, one_sided - 1, two_sided + 1)
    # Estimated bounds can cross, and the interval must not then shrink to nothing.
    lower, upper = sorted((lower, upper))
    return float(lower - multiple * se[0]), float(upper + multiple * se[1])
