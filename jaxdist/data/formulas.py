"""Designs from formulas, through formulaic."""

import dataclasses
import re
import warnings
from typing import Any

import numpy as np

from jaxdist.core import limits
from jaxdist.core.extras import require

INTERCEPT = "Intercept"


@dataclasses.dataclass(frozen=True)
class Formula:
    """A formula with what it learnt from its first frame, in plain values that any pickle holds.

    Attributes:
        levels: Those of each factor, by its expression.
        numbers: The state of transforms such as `center` and `bs`.
    """

    text: str
    levels: dict[str, list[Any]] = dataclasses.field(hash=False)
    numbers: dict[str, Any] = dataclasses.field(hash=False)

    def design(self, frame: Any) -> tuple[np.ndarray, list[str]]:
        """The columns for new rows, and their names."""
        return _evaluate(self, frame)[:2]


def read_formula(text: Any, frame: Any) -> tuple[np.ndarray, list[str], Formula]:
    """The columns and their names, the intercept's among them, and the formula for new rows."""
    if not isinstance(text, str):
        raise TypeError(f'A formula must be text such as "age + C(sex)", but got {text!r}.')
    columns, names, spec = _evaluate(Formula(text, {}, {}), frame)
    states = {factor: state for factor, (_, state) in spec.encoder_state.items()}
    levels = {f: _plain(list(s["categories"])) for f, s in states.items() if "categories" in s}
    return columns, names, Formula(text, levels, _plain(spec.transform_state))


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def _uses(text: str, name: Any) -> bool:
    """As a variable, and not a function or keyword. formulaic overlooks those in `center(x)`."""
    if not isinstance(name, str):
        return False
    quoted = re.search(rf"`{re.escape(name)}`|\bQ\(\s*(['\"]){re.escape(name)}\1", text)
    code = re.sub(r"`[^`]*`|'[^']*'|\"[^\"]*\"", " ", text)
    return bool(quoted or re.search(rf"(?<![\w.]){re.escape(name)}(?!\w|\s*\(|\s*=[^=])", code))


def _complete_rows(frame: Any, text: str) -> Any:
    """Indexed by position. A NaN would spread through a transform that takes a mean."""
    used = (
        frame[[name for name in frame.columns if _uses(text, name)]].reset_index(drop=True).dropna()
    )
    for name in used.select_dtypes("category"):
        used[name] = used[name].cat.remove_unused_categories()
    for name in used.select_dtypes(exclude=["number", "datetime", "timedelta"]):
        what = f"The number of levels in column {name!r}"
        limits.check_size(what, used[name].nunique(), limits.MAX_COEFFICIENTS)
    return used


def _evaluate(formula: Formula, frame: Any) -> tuple[np.ndarray, list[str], Any]:
    formulaic, pd = require("formulaic", "formula"), require("pandas", "formula")
    frame = frame.to_pandas() if hasattr(frame, "to_pandas") else pd.DataFrame(frame)
    as_factor = formulaic.parser.types.Factor.Kind.CATEGORICAL
    try:
        terms = formulaic.Formula(formula.text)
        if not isinstance(terms, formulaic.SimpleFormula):
            raise ValueError(
                f"Give only the right side of a formula, as fit takes the data: {formula.text!r}."
            )
        spec = formulaic.ModelSpec(
            terms,
            encoder_state={f: (as_factor, {"categories": x}) for f, x in formula.levels.items()},
            transform_state=_plain(formula.numbers),
        )
        with warnings.catch_warnings():
            warnings.simplefilter("error", formulaic.errors.DataMismatchWarning)
            matrix = spec.get_model_matrix(_complete_rows(frame, formula.text))
    except formulaic.errors.DataMismatchWarning as warning:
        found = str(warning).partition(". They are being")[0]
        raise ValueError(
            f"The formula {formula.text!r} met a level that was not seen in fitting. {found}. "
            "To declare levels that the first rows lack, write C(name, levels=[...])."
        ) from None
    except formulaic.errors.FormulaicError as error:
        raise ValueError(f"The formula {formula.text!r} cannot be evaluated: {error}") from None
    except TypeError as error:
        raise ValueError(
            f"The formula {formula.text!r} needs numbers or factors. Convert dates and durations "
            f"to numbers, as with t.dt.year: {error}"
        ) from None
    columns = np.full((len(frame), matrix.shape[1]), np.nan)
    columns[matrix.index] = matrix.to_numpy(float)
    return columns, list(matrix.columns), matrix.model_spec
