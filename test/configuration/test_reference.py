import json
import re

from needs import CHECKOUT

from doa_ros.configuration.reference import render_reference
from doa_ros.configuration.schema import Configuration


def test_the_parameter_reference_is_current():
    assert (CHECKOUT / "docs" / "parameters.md").read_text("utf-8") == render_reference(), "run `make docs`"


def test_every_parameter_is_in_one_row_with_its_own_default():
    rows = [line.split(" | ") for line in render_reference().splitlines() if line.startswith("| `")]
    for parameter in Configuration().iterate_parameters():
        (row,) = [row for row in rows if f"`{parameter.name}`" in row[0]]
        defaults = {
            group: default
            for default, groups in re.findall(r"`([^`]*)` \((.*?)\)", row[1])
            for group in groups.split(", ")
        }
        default = defaults[parameter.name.rpartition(".")[0]] if defaults else row[1].strip("`")
        assert default == json.dumps(parameter.value), parameter.name
        assert row[-1] == parameter.meaning.replace("|", "\\|") + " |", parameter.name


def test_a_setting_that_groups_share_is_described_once():
    assert render_reference().count("| The highest frequency used to find directions |") == 1
