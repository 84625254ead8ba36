"""Real loan applications, shipped with the package. NOTICE, beside this file, gives the credit."""

from importlib import resources

import pandas as pd

_LEVELS = ("Status", "Home", "Marital", "Records", "Job")


def credit_data() -> tuple[pd.DataFrame, pd.Series]:
    """4,454 loan applications, and whether each loan turned out "good" or "bad"."""
    with (resources.files(__name__) / "credit_data.csv").open("rb") as file:
        table = pd.read_csv(file, dtype=dict.fromkeys(_LEVELS, "category"))
    return table.drop(columns="Status"), table["Status"].astype(str)
