import pytest
from needs import require_module

from doa_ros.demo import barge_in


def test_the_demo_reports_the_visitor_once_and_never_the_robot(capsys):
    require_module("pyroomacoustics")
    barge_in.run_demo(rate=4)
    rows = [[cell.strip() for cell in line.split("|")] for line in capsys.readouterr().out.splitlines() if "|" in line]

    (barge_in_line,) = (row[1] for row in rows if not row[0])
    assert {row[2] for row in rows if row[1] == "robot"} == {""}
    *_, (_, _, tracks_text) = (row for row in rows if row[1] == "robot + visitor")
    azimuth_deg, talker = tracks_text.removesuffix(")").split("°(")
    assert (
        int(azimuth_deg) == pytest.approx(barge_in.VISITOR_DEG, abs=8)
        and f"talker {talker} interrupts" in barge_in_line
    )
