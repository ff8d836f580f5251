"""What differs between two typings of one value."""

from typing import TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

Text: TypeAlias = pa.Array | pa.ChunkedArray

NULL_WORDS = ["na", "n/a", "nan", "nat", "null", "(null)", "\\n", "#n/a", "<na>"]  # folded, as programs write them
MISSING = ["", *NULL_WORDS, "none", "-", "?"]


def trimmed(text: Text) -> Text:
    """Without spaces around it, and in one Unicode form."""
    return pc.utf8_trim_whitespace(pc.utf8_normalize(text, "NFC"))


def folded(text: Text) -> Text:
    """Also without letter case, full-width forms and a full stop."""
    return pc.utf8_lower(pc.utf8_rtrim(pc.utf8_trim_whitespace(pc.utf8_normalize(text, "NFKC")), "."))


def as_codes(text: Text) -> Text:
    """pandas writes the code 7 as 7.0 once its column has a blank."""
    return pc.replace_substring_regex(text, r"^(-?\d+)[.,]0$", r"\1")


def unless_missing(text: Text) -> Text:
    """Folded, with null for what means missing among numbers and dates."""
    text = pc.replace_substring(folded(text), "−", "-")
    return pc.if_else(pc.is_in(text, pa.array(MISSING, text.type)), None, text)
