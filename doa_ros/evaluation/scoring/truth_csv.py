"""Read and write ground truth as CSV, including the dialects and number formats that spreadsheets export."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from doa_ros.core.errors import InputError
from doa_ros.evaluation.scoring.truth import GroundTruthSegment, Truth

REQUIRED_COLUMNS = ("start_s", "end_s", "talker", "azimuth_deg")
MOTION_COLUMNS, POSITION_COLUMNS, KIND_COLUMNS = ("end_azimuth_deg", "speaking"), ("x_m", "y_m"), ("kind",)
COLUMNS = REQUIRED_COLUMNS + MOTION_COLUMNS + POSITION_COLUMNS + KIND_COLUMNS
NUMERIC_COLUMNS = ("start_s", "end_s", "azimuth_deg", "end_azimuth_deg", *POSITION_COLUMNS)
UNITS = {"s": ("seconds", "s|sec"), "deg": ("degrees", "°|o|deg"), "m": ("metres", "m")}  # by column suffix
IS_SPEECH = {"talker": True, "speech": True, "sound": False, "noise": False}
MAX_FILE_BYTES = 50_000_000
BOOLEANS = {"": True, "1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}

Cells = dict[str, str]


def read_truth(path: Path) -> Truth:
    """Read a ground-truth CSV file. Raise an InputError that names the line of an invalid row."""
    rows = _read_rows(path)
    decimal_mark = _detect_decimal_mark(row.get(name, "") for row in rows.values() for name in NUMERIC_COLUMNS)
    if not any(_normalize_cell(row, "kind") in IS_SPEECH for row in rows.values()):
        rows = {line: row | {"kind": ""} for line, row in rows.items()}  # the user's `kind` column is unrelated
    spellings: dict[str, str] = {}
    segments = []
    for line, row in rows.items():
        row["talker"] = spellings.setdefault(row["talker"].casefold(), row["talker"])
        try:
            segments.append(_parse_segment(row, decimal_mark))
        except InputError as error:
            raise InputError(f"{path}, line {line}: {error}") from None
    try:
        return Truth(segments)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def write_truth(path: Path, truth: Truth) -> None:
    """Write `truth` as CSV, with only those optional columns that its segments use."""
    segments = truth.all_segments
    columns = (
        REQUIRED_COLUMNS
        + MOTION_COLUMNS * any(segment.azimuth != segment.end_azimuth or not segment.speaking for segment in segments)
        + POSITION_COLUMNS * any(segment.position for segment in segments)
        + KIND_COLUMNS * any(not segment.is_speech for segment in segments)
    )
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, columns, extrasaction="ignore", lineterminator="\n")
        writer.writeheader()
        for start_s, end_s, talker, *azimuths, speaking, position, is_speech in segments:
            name = f"'{talker}" if talker.startswith(tuple("=+-@'")) else talker  # escape spreadsheet formulas
            degrees = ["" if math.isnan(azimuth) else round(math.degrees(azimuth), 2) for azimuth in azimuths]
            metres = [round(float(value), 3) for value in position] if position else ["", ""]
            kind = "talker" if is_speech else "sound"
            cells = [round(start_s, 3), round(end_s, 3), name, *degrees, int(speaking), *metres, kind]
            writer.writerow(dict(zip(COLUMNS, cells, strict=True)))


def _read_rows(path: Path) -> dict[int, Cells]:
    """Return the data rows by line number, skipping blank rows, comments, repeated headers and rows of units."""
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path}: larger than {MAX_FILE_BYTES // 10**6} MB: is it a table of truth?")
    # Strip NULs and ANSI colour codes, which are invisible and would make equal names compare unequal.
    text = re.sub(r"\x00|\x1b\[[\d;]*m", "", path.read_text("utf-8-sig", "backslashreplace"))
    for delimiter in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            header = next((names for cells in reader if _is_header(names := _normalize_column_names(cells))), None)
            lines = [(reader.line_num, [" ".join(cell.split()) for cell in cells]) for cells in reader]
        except csv.Error:
            continue
        if header:
            return _map_cells_to_columns(path, header, lines)
    raise InputError(
        f"{path}: no header row with {', '.join(REQUIRED_COLUMNS)}: add one, and save the sheet as CSV UTF-8"
    )


def _is_header(names: list[str]) -> bool:
    return set(REQUIRED_COLUMNS) <= set(names) or {*REQUIRED_COLUMNS[:3], *POSITION_COLUMNS} <= set(names)


def _normalize_column_names(cells: list[str]) -> list[str]:
    """Convert header cells to column names, such as 'Start (s)' to 'start_s'."""
    return ["_".join(re.findall("[a-z]+", cell.lower().replace("°", " deg"))) for cell in cells]


def _map_cells_to_columns(path: Path, header: list[str], lines: list[tuple[int, list[str]]]) -> dict[int, Cells]:
    if duplicates := [name for name in COLUMNS if header.count(name) > 1]:
        raise InputError(f"{path}: two columns are called {duplicates[0]}: keep one")
    rows = {}
    for line, cells in lines:
        row = dict.fromkeys(REQUIRED_COLUMNS, "") | dict(zip(header, cells, strict=False))
        is_note = sum(map(bool, cells)) == 1 and not re.fullmatch(r"[\d.,:]+", "".join(cells))
        if not any(map(row.get, REQUIRED_COLUMNS)) or is_note or cells[0].startswith("# "):
            continue
        if _normalize_column_names(cells) == header or row["start_s"].strip("()[]") in ("s", "sec", "seconds"):
            continue
        if any(cells[len(header) :]):
            raise InputError(f"{path}, line {line}: more cells than the header has: write decimals with a point")
        rows[line] = row
    return rows


def _detect_decimal_mark(cells: Iterable[str]) -> str:
    """Return the decimal mark that `cells` use, "." or ",". Return "" if they use neither or both."""
    marks = {match[1] for cell in cells if (match := re.search(r"([.,])\d+\D*$", cell)) and not _is_grouped(cell)}
    return marks.pop() if len(marks) == 1 else ""


def _is_grouped(cell: str) -> bool:
    """Return whether the only mark in `cell` could be a thousands separator, as in 1,250."""
    return bool(re.fullmatch(r"\D*[1-9]\d{0,2}[.,]\d{3}\D*", cell))


def _parse_segment(row: Cells, decimal_mark: str) -> GroundTruthSegment:
    start_s, end_s = (_parse_number(row, name, decimal_mark) for name in NUMERIC_COLUMNS[:2])
    position = None
    if all(name in row for name in POSITION_COLUMNS) and any(map(row.get, POSITION_COLUMNS)):
        position = _parse_number(row, "x_m", decimal_mark), _parse_number(row, "y_m", decimal_mark)
    azimuth = _parse_number(row, "azimuth_deg", decimal_mark) if row["azimuth_deg"] or not position else math.nan
    is_speech = IS_SPEECH.get(_normalize_cell(row, "kind") or "talker")
    end_azimuth = _parse_number(row, "end_azimuth_deg", decimal_mark) if row.get("end_azimuth_deg") else azimuth
    speaking = BOOLEANS.get(re.sub(r"(?<=^[01])[.,]0*$", "", _normalize_cell(row, "speaking")))
    if not row["talker"]:
        raise InputError("talker is empty: give each row a name or a number")
    if not 0 <= start_s < end_s:
        raise InputError(f"start_s is {start_s:g} and end_s is {end_s:g}: they must satisfy 0 <= start_s < end_s")
    if max(abs(azimuth), abs(end_azimuth)) > 360:
        raise InputError(f"the azimuth {max(azimuth, end_azimuth, key=abs):g} is outside the range -360 to 360 degrees")
    if speaking is None:
        raise InputError(f"speaking is {row['speaking'][:40]!r}: write 1 or 0")
    if is_speech is None:
        raise InputError(f"kind is {row['kind'][:40]!r}: write talker or sound")
    name = row["talker"].removeprefix("'")
    return GroundTruthSegment(
        start_s, end_s, name, math.radians(azimuth), math.radians(end_azimuth), speaking, position, is_speech
    )


def _normalize_cell(row: Cells, name: str) -> str:
    """Return the cell `name` in lower case and NFKC form, which maps full-width digits to ASCII and º to o."""
    return unicodedata.normalize("NFKC", row.get(name, "")).lower()


def _parse_number(row: Cells, name: str, decimal_mark: str) -> float:
    """Parse the cell `name`, which may have a unit suffix. A time may also be written as 1:02.5 or 0:01:02.5."""
    is_time, (unit, symbols) = name.endswith("_s"), UNITS[name.rpartition("_")[2]]
    text = re.sub(r"[ '’]", "", _normalize_cell(row, name).replace("−", "-").replace("–", "-"))  # noqa: RUF001
    text = re.sub(f"({symbols})$", "", text)
    if "," in text and not decimal_mark and _is_grouped(text):
        raise InputError(
            f"{name} is {row[name]!r}, whose comma could separate decimals or thousands: use a point or none"
        )
    if decimal_mark:
        text = re.sub(rf"\{'.,'.replace(decimal_mark, '')}(?=\d{{3}}(\D|$))", "", text)
    try:
        parts = [float(part) for part in text.replace(",", ".").split(":", 2 if is_time else 0)]
    except ValueError:
        parts = [math.nan]
    if not math.isfinite(number := sum(part * 60**exponent for exponent, part in enumerate(reversed(parts)))):
        raise InputError(f"{name} is {row[name][:40]!r}: write a number of {unit}")
    return number
