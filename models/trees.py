"""LightGBM, set up the same way for every model. It takes seconds to import, so that waits until it is needed."""

from typing import Any

REPEATABLE = {"num_threads": 1, "deterministic": True, "force_col_wise": True, "seed": 0, "verbosity": -1}
"""With these parameters the same examples give the same trees, whatever the number of cores."""


def load_trees(text: str) -> Any:
    """Returns the booster that LightGBM's text format describes."""
    import lightgbm

    return lightgbm.Booster(model_str=text)
