"""A user's column as groups of patients, none small enough to point at one of them."""

import numpy as np
import pandas as pd

SMALLEST_GROUP = 10  # patients
MOST_GROUPS = 20
REST = "(smaller groups together)"


def group_names(values: pd.Series, patients: pd.Series) -> pd.Series:
    """Each row's group, in the order for showing; missing where it belongs to no group that may be shown."""
    text = values.fillna("").astype(str).str.strip()
    numbers = measurements(text, more_values_than=MOST_GROUPS)
    if numbers is None:
        return category_names(text, patients)
    # A measurement such as age, in thirds. Rounded cuts give away no one's number.
    thirds_at = numbers.quantile([1 / 3, 2 / 3])
    decimals = -int(np.floor(np.log10(np.ptp(thirds_at) or numbers.std()) - 0.5))
    cuts = sorted(set(thirds_at.round(decimals)))
    middle = [f"{cuts[0]:g} to under {cuts[1]:g}"] if len(cuts) == 2 else []
    order = [f"under {cuts[0]:g}", *middle, f"{cuts[-1]:g} and over", "(no number)"]
    thirds = np.where(numbers.isna(), -1, np.searchsorted(cuts, numbers, "right"))
    return _large_enough(pd.Series(np.array(order)[thirds], index=values.index), order, patients)


def measurements(text: pd.Series, more_values_than: int) -> pd.Series | None:
    """The column as numbers, if nearly all of it is numbers, and of so many values."""
    numbers = pd.to_numeric(text.str.replace(",", "."), errors="coerce").where(np.isfinite)
    given = ~text.str.casefold().isin(["", "na", "n/a", "nan", "null", "none", "unknown", "?", "-"])
    return numbers if numbers.nunique() > more_values_than and numbers.count() >= 0.9 * given.sum() else None


def category_names(text: pd.Series, patients: pd.Series) -> pd.Series:
    """As `group_names`, with each value its own group."""
    names = text.groupby(text.str.casefold()).transform("min").replace("", "(not given)")
    return _large_enough(names, sorted(set(names)), patients)


def _large_enough(names: pd.Series, order: list[str], patients: pd.Series) -> pd.Series:
    sizes = patients.groupby(names).nunique()
    large = sizes[sizes >= SMALLEST_GROUP].nlargest(MOST_GROUPS).index
    kept = [name for name in order if name in large]
    if kept and patients[~names.isin(kept)].nunique() >= SMALLEST_GROUP:
        names, kept = names.where(names.isin(kept), REST), [*kept, REST]
    return names.where(names.isin(kept)).astype(pd.CategoricalDtype(kept))
