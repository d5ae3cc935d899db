"""Simulated data with a known answer."""

import numpy as np
import pandas as pd

from ddml_py.options import check_count

ELASTICITY = -1.5
MAX_DAYS = 50_000

_SEASON = np.array([-0.8, -1.0, -0.5, -0.1, 0.3, 0.8, 1.0, 0.9, 0.1, -0.4, -0.6, 0.6])
_WEEK = np.array([-0.6, -0.7, -0.5, -0.2, 0.5, 1.0, 0.5])


def elasticity(days: int = 1095, seed: int | np.random.Generator = 1) -> pd.DataFrame:
    """Daily price and demand of one product, whose price elasticity is -1.5.

    The seller charges more in the months, weekdays and years when demand is high, so a regression of
    demand on price alone finds demand far too insensitive. `attrs` holds "true_effect" and "formula".
    """
    check_count("days", days, 1, MAX_DAYS)
    generator = np.random.default_rng(seed)
    date = pd.date_range("2021-01-01", periods=days)
    month, weekday = date.month.to_numpy(np.int64), date.day_of_week.to_numpy(np.int64) + 1
    trend = np.arange(days) / 365
    season, week = _SEASON[month - 1], _WEEK[weekday - 1]
    log_price = 2 + 0.12 * season + 0.06 * week + 0.04 * trend + generator.normal(0, 0.1, days)
    appetite = 7 + 0.25 * season + 0.15 * week + 0.08 * trend
    log_demand = appetite + ELASTICITY * log_price + generator.normal(0, 0.2, days)
    frame = pd.DataFrame(
        {
            "date": date,
            "month": month,
            "weekday": weekday,
            "trend": trend,
            "log_price": log_price,
            "log_demand": log_demand,
        }
    )
    frame.attrs = {
        "true_effect": ELASTICITY,
        "formula": "log_demand ~ log_price | i.month + i.weekday + trend",
        "variable_labels": {"log_price": "Log price", "log_demand": "Log demand", "trend": "Years"},
    }
    return frame
