import csv
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from doa_ros.core.errors import InputError
from doa_ros.evaluation.scoring.truth import GroundTruthSegment, Truth
from doa_ros.evaluation.scoring.truth_csv import read_truth, write_truth

HEADER = "start_s,end_s,talker,azimuth_deg\n"


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("truth") / "truth.csv"


def parse_truth(path, text):
    path.write_bytes(text.encode())
    return read_truth(path)


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "(s),(s),,(deg)\n0.5,2,Anna,-30.5\n62,1250.25,Anna,90",
        "\ufeffstart_s;end_s;talker;azimuth_deg\r\n0,5;2;Anna;-30,5\r\n62;1.250,25;Anna;90\r\n;;;\r\n",
        "Kitchen, day 2\n\nTalker\tNote\tAzimuth (°)\tStart (s)\tEnd (s)\n"
        'Anna\t"a\nb"\t−30.5°\t0.5\t2\nanna \t\t90\t62\t1,250.25',
        HEADER + "# first take\n0:01:02, 20:50.25, Anna, +90\n" + HEADER + '"0,5",2 s,Anna,"-30,5"\nchecked twice,,,',
        HEADER.strip() + ",speaking\n\uff10\uff0e\uff15,2,\x1b[32mAnna\x1b[0m,-30.5º,1.0\n62,1250.25,Anna\0,90,1.0",
    ],
)
def test_spreadsheet_dialects_are_parsed(path, text):
    angles = [math.radians(-30.5)] * 2, [math.radians(90)] * 2
    assert parse_truth(path, text).segments == [
        GroundTruthSegment(0.5, 2, "Anna", *angles[0]),
        GroundTruthSegment(62, 1250.25, "Anna", *angles[1]),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0,1,a,30", "no header row"),
        ("start_s,end_s,talker,azimuth\n0,1,a,0.5", "no header row"),
        (HEADER + "2,1,a,30", "line 2: start_s is 2 and end_s is 1"),
        (HEADER + "0,1,a,left", "line 2: azimuth_deg is 'left'"),
        (HEADER + "#VALUE!,1,a,30", "start_s is '#VALUE!'"),
        (HEADER + "0,1,a,nan", "azimuth_deg is 'nan'"),
        (HEADER + "\n0,1,a", "line 3: azimuth_deg is ''"),
        (HEADER + "0,1,,30", "talker is empty"),
        (HEADER + "0,1,a,400", "400 is outside the range"),
        (HEADER + "0,1,a,30,5", "more cells than the header"),
        (HEADER + '0,"1,250",a,30', "decimals or thousands"),
        (HEADER + "".join(f"0,1,{n},30\n" for n in range(101)), "more than 100 talkers"),
    ],
)
def test_errors_name_file_and_cause(path, text, message):
    with pytest.raises(InputError, match=rf"truth\.csv.*{message}"):
        parse_truth(path, text)


def test_overlapping_rows_and_silent_motion(path):
    header = "start_s,end_s,talker,azimuth_deg,end_azimuth_deg,speaking\n"
    truth = parse_truth(path, header + "1,5,a,10,,\n2,3,a,10,,\n6,8,a,10,50,0\n")
    azimuths, speaking = truth.interpolate_at(np.array([0, 4, 5.5, 7, 9]))
    assert np.degrees(azimuths[0]) == pytest.approx([10, 10, 10, 30, 50])
    assert speaking[0].tolist() == [False, True, False, False, False]


@given(st.text("=+-@'\",;é<#a1", min_size=1), st.floats(0, 1e4), st.floats(-3.14, 3.14), st.floats(-3.14, 3.14))
def test_written_table_round_trips_without_formulas(path, name, start_s, azimuth, end_azimuth):
    write_truth(path, Truth([GroundTruthSegment(start_s, start_s + 1, name, azimuth, end_azimuth)]))
    expected = (start_s, start_s + 1, name, azimuth, end_azimuth, True)
    assert read_truth(path).segments[0][:6] == pytest.approx(expected, abs=1e-3)
    assert next(csv.DictReader(path.read_text("utf-8").splitlines()))["talker"][0] not in "=+-@"


@given(st.text('0123456789.,;:-e"\n\0 a°'))
def test_arbitrary_text_parses_or_gives_one_line_error(path, text):
    try:
        assert all(segment.start_s < segment.end_s for segment in parse_truth(path, HEADER + text).segments)
    except InputError as error:
        assert "\n" not in str(error)


def test_positions_and_sounds_round_trip_without_azimuths(path):
    truth = parse_truth(path, "start_s;end_s;talker;X (m);Y (m);Kind\n0;1;anna;1,5 m;-2;\n0;2;bell;0;3;Sound")
    for _ in range(2):
        assert truth.talkers == ["anna"] and truth.select_sounds().talkers == ["bell"]
        assert [segment.position for segment in truth.all_segments] == [(1.5, -2), (0, 3)]
        write_truth(path, truth)
        truth = read_truth(path)


def test_misspelt_kind_is_rejected_and_unrelated_kind_column_is_ignored(path):
    table = HEADER.strip() + ",kind\n0,1,anna,30,child\n"
    assert parse_truth(path, table).talkers == ["anna"]
    with pytest.raises(InputError, match="line 2: kind is 'child'"):
        parse_truth(path, table + "0,1,bell,90,sound")
