"""Which kind of feature a column holds. It is what most of its values look like, and then all must be that."""

import pyarrow as pa
import pyarrow.compute as pc

from gpn_dgl.data.tables.cells import FALSE, TRUE, Cells, Numbers, is_list, is_time
from gpn_dgl.data.tables.notations import DATE, NUMBER
from gpn_dgl.data.tables.table import is_text

TEXT_KINDS = ("category", "tags", "words")
_LOOKS = {"date": DATE, "list": r"^[\[{][-+\d\s.,enaif]*[\]}]$", "tags": r"""^\[['"].*['"]\]$""", "number": NUMBER}
_PADDED_CODE = r"^0\d+$"


def kind_of(cells: Cells) -> str:
    kind = cells.values.type
    if cells.name in cells.table.categorical:
        return "category"
    if is_list(kind):
        return "tags" if is_text(kind.value_type) else "list"
    if is_time(kind):
        return "duration" if pa.types.is_duration(kind) else "date"
    if pa.types.is_boolean(kind):
        return "boolean"
    if cells.plain_numbers is not None:
        return "category" if is_text(kind) and pc.any(cells.first_match(_PADDED_CODE)).as_py() else "number"
    if not (values := set((sample := cells.sample()).to_pylist())) - {"0", "1"}:
        return "number"
    letters = {value for value in values if len(value) == 1 and value.isalpha()}
    if values <= {*TRUE, *FALSE} and (letters <= {"t", "f"} or letters <= {"y", "n"}):
        return "boolean"
    shares = {name: pc.mean(pc.match_substring_regex(sample, look)).as_py() for name, look in _LOOKS.items()}
    return next((name for name, share in shares.items() if share >= 0.5), "category")


def numbers_of(cells: Cells, kind: str, width: int | None = None) -> Numbers:
    """With a row for each node, for a kind that is not text."""
    if kind == "list":
        return cells.lists(width)
    numbers = {"number": cells.numbers, "boolean": cells.booleans, "date": cells.days, "duration": cells.days}[kind]()
    return numbers._replace(values=numbers.values[:, None])
