from doa_ros.terminal.table import format_table


def test_table_is_aligned_markdown_and_keeps_number_formats():
    lines = format_table(("id", "value"), iter([(1, "0.10"), ("007", "1e3")])).splitlines()
    header, separator, *rows = ([cell.strip() for cell in line.strip("|").split("|")] for line in lines)
    assert header == ["id", "value"] and rows == [["1", "0.10"], ["007", "1e3"]]
    assert set("".join(separator)) <= set(":-") and len(set(map(len, lines))) == 1


def test_table_without_rows_has_header():
    assert "value" in format_table(("id", "value"), [])
