"""Numbers and dates as people write them. Each function reads folded text in every notation that it could be in.

A reading has NaN for the values that do not fit its notation.
"""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

NUMBER = (
    r"^(?P<open>[-+(]?)(?P<prefix>[$€£¥]?) ?(?P<sign>-?)(?P<digits>[\d.,' ]*\d(?:e[-+]?\d+)?)"
    r"(?P<unit> ?[%$€£¥]| \pL{1,4}|)(?P<close>[-)]?)$"
)
DATE = (
    r"^(?P<day>\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d\d){1,2}|\d\d?[ -]\pL{3,9}[ -](?:\d\d){1,2}"
    r"|\pL{3,9} \d\d?,? \d{4})"
    r"(?:(?:,? |t)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))? ?(?P<half>[ap]m)?"
    r" ?(?:z|utc|gmt|(?P<zone>[-+]\d\d):?(?P<zone_minute>\d\d)?)?)?$"
)
_MARKS = {"point": (r"\.", "[, ']"), "comma": (",", "[. ']")}  # decimal, and between thousands
_DAY_ORDERS = {  # for each, the spellings that may have it
    "%Y %m %d": r"^\d{4}",
    "%d %m %Y": r"^\d\d?\D.*\d{4}$",
    "%m %d %Y": r"^\d\d?[-/].*\d{4}$",
    "%d %b %Y": r"\d{4}$",
    "%b %d %Y": "",
    "%d %m %y": r"\D\d\d$",
    "%m %d %y": r"[-/]\d\d$",
    "%y %m %d": r"^\d\d-.*-\d\d$",
    "%d %b %y": r"\D\d\d$",
}
_DAY_US = 86_400e6


def number_readings(text: pa.Array) -> dict[str, np.ndarray]:
    """By decimal mark. A currency or a unit is left out if it is the column's usual one."""
    parts, readings = _parts(text, NUMBER), {}
    units = pc.utf8_trim_whitespace(
        pc.binary_join_element_wise(parts["prefix"], parts["unit"], pa.scalar("", text.type))
    )
    counts = units.drop_null().value_counts()
    usual = counts.field("values")[int(counts.field("counts").to_numpy().argmax())] if len(counts) else ""
    is_negative = _mask(pc.match_substring_regex(text, r"^[^\d]*-|^\(.*\)$|-$"))
    for name, (mark, group) in _MARKS.items():
        form = rf"^(([1-9]\d{{0,2}}({group}\d{{3}})+|\d+)({mark}\d+)?|{mark}\d+)(e.*)?$"
        digits = pc.if_else(pc.match_substring_regex(parts["digits"], form), parts["digits"], None)
        sizes = _floats(pc.replace_substring(pc.replace_substring_regex(digits, group, ""), ",", "."))
        readings[name] = np.where(
            _mask(pc.equal(units, usual)) | (sizes == 0), np.where(is_negative, -sizes, sizes), np.nan
        )
    return readings


def date_readings(text: pa.Array) -> dict[str, np.ndarray]:
    """Days since 1970, by the order of day, month and year."""
    parts = _parts(text, DATE)
    hour, minute, second, zone, zone_minute = (
        np.nan_to_num(_floats(parts[name])) for name in ("hour", "minute", "second", "zone", "zone_minute")
    )
    hour = np.where(_mask(pc.equal(parts["half"], "")), hour, hour % 12 + 12 * _mask(pc.equal(parts["half"], "pm")))
    time = (hour - zone + (minute - np.copysign(zone_minute, zone)) / 60 + second / 3600) / 24
    days = parts["day"].fill_null("").dictionary_encode()
    spaced, readings = pc.replace_substring_regex(days.dictionary, "[-/., ]+", " "), {}
    for order, spelling in _DAY_ORDERS.items():
        fitting = pc.if_else(pc.match_substring_regex(days.dictionary, spelling), spaced, None)
        readings[order] = as_days(pc.strptime(fitting, order, "s", error_is_null=True))[days.indices.to_numpy()] + time
    return readings


def iso_days(text: pa.ChunkedArray) -> np.ndarray | None:
    """The quick way, if all have that form."""
    for zone in (None, "UTC"):
        with suppress(pa.ArrowInvalid):
            return as_days(pc.if_else(pc.equal(text, ""), None, text).cast(pa.timestamp("us", zone)))
    return None


def as_days(times: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """Of dates, timestamps or durations."""
    is_span = pa.types.is_duration(times.type)
    unit = pa.duration("us") if is_span else pa.timestamp("us", getattr(times.type, "tz", None))
    microseconds = times.cast(unit, safe=False).cast(pa.int64()).cast(pa.float64(), safe=False)
    return microseconds.to_numpy(zero_copy_only=False) / _DAY_US


def _parts(text: pa.Array, pattern: str) -> dict[str, pa.Array]:
    found = pc.extract_regex(text, pattern)
    return dict(zip(found.type.names, found.flatten(), strict=True))


def _mask(flags: pa.Array) -> np.ndarray:
    return np.asarray(flags.fill_null(False))


def _floats(digits: pa.Array) -> np.ndarray:
    return pc.if_else(pc.equal(digits, ""), None, digits).cast(pa.float64()).to_numpy(zero_copy_only=False)
