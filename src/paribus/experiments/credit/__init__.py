"""Real loan applications, shipped with the package. NOTICE, beside this file, gives the credit."""

from importlib import resources

import pandas as pd

_LEVELS = ("Status", "Home", "Marital", "Records", "Job")


def credit_data() -> tuple[pd.DataFrame, pd.Series]:
    """Real loan applications, which are shipped with the package.

    They are `credit_data` from the R package modeldata.

    Returns
    -------
    X : DataFrame of shape (4454, 13)
        The applications: numbers, four categories, and some missing values.
    y : Series of shape (4454,)
        Whether each loan turned out "good" or "bad".

    Examples
    --------
    >>> import paribus
    >>> X, y = paribus.credit_data()
    >>> X.shape, sorted(set(y))
    ((4454, 13), ['bad', 'good'])
    """
    with (resources.files(__name__) / "credit_data.csv").open("rb") as file:
        table = pd.read_csv(file, dtype=dict.fromkeys(_LEVELS, "category"))
    return table.drop(columns="Status"), table["Status"].astype(str)
