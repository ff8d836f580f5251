"""What a new table's column has come to since training. Evidence falls for a few odd rows, not for a shift of all."""

import logging

import numpy as np
import scipy.sparse as sp

from gpn_dgl.data.schema import Column
from gpn_dgl.data.tables.categorical import share_without
from gpn_dgl.data.tables.cells import Cells
from gpn_dgl.data.tables.numeric import latest

log = logging.getLogger(__name__)

_FEWEST_ROWS = 20
_MANY = 0.2
_MARGIN = 0.1  # of the usual range


def as_in_training(cells: Cells, column: Column, numbers: np.ndarray) -> np.ndarray:
    """Dates go back by the time that has passed, so that a day before the table's latest stays a day before it."""
    missing = np.isnan(numbers).any(1).mean()
    if missing == 1 and len(numbers) >= _FEWEST_ROWS and column.missing_share < 0.5 and not column.is_constant:
        raise cells.error(f"the model needs it, but it is empty; --keep {cells.name!r} fills it with the median")
    if column.kind == "date" and missing < 1 and not column.is_constant:
        if (passed := latest(numbers) - column.usual[1]) > 0:
            log.warning(
                f"{cells.error(f'its 99th percentile is {passed:,.1f} days later than in training')}, so all its dates "
                f"count as that much earlier; --keep {cells.name!r} takes them as they are"
            )
        numbers = numbers - max(0.0, passed)
    _warn_if(
        cells, missing - column.missing_share, f"are missing, against {column.missing_share:.0%} in training", missing
    )
    if column.usual and not column.is_constant:
        (low, high), margin = column.usual, _MARGIN * (column.usual[1] - column.usual[0])
        outside = float(np.mean((numbers < low - margin) | (numbers > high + margin)))
        _warn_if(cells, outside, f"lie outside {low:g} to {high:g}, where nearly all lay in training", outside)
    return numbers


def warn_of_new_values(cells: Cells, column: Column, indicators: sp.csr_matrix) -> None:
    share = share_without(indicators)
    _warn_if(cells, share - column.missing_share, "have no value that training had", share)


def _warn_if(cells: Cells, excess: float, problem: str, share: float) -> None:
    if excess > _MANY and len(cells.values) >= _FEWEST_ROWS:
        log.warning(f"{cells.error(f'{share:.0%} of its cells {problem}')}. The scores may be far off")
