import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from doa_ros.configuration.loader import load_configuration
from doa_ros.configuration.presets import load_presets
from doa_ros.core.errors import InputError

PAIR = "array: {x: [0, 0], y: [-0.04, 0.04]}"
ODAS = """
raw: { fS = 48000; nChannels = 6; interface: { type = "soundcard"; path = "a//b#c"; } }
mapping: { map: (2, 4, 3); }
general: {
    samplerate: { mu = 16000; };
    mics = (
        # { mu = ( 9, 9, 9 ); },
        { mu = ( -0.032, +0.000, +0.000 ); direction = ( 0, 0, 1 ); },  // left
        /* { mu = ( 8, 8, 8 ); }, */
        { mu = ( +0.000, -3.2E-2, +0.010 ); },
        { mu = ( +0.032, +0.000, +0.000 ); }
    );
};
sss: { separated: { fS = 16000; }; };
"""


@pytest.fixture
def write(tmp_path):
    def write(text, name="file.yaml"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return write


@pytest.mark.parametrize(
    "text",
    [
        "/**:\n  ros__parameters:\n    array:\n      x: [0.0, 0.0]\n      y: [-0.04, 0.04]\n",
        "\ufeffarray:\r\n  x: [0, 0]\r\n  y: [-4e-2, +.04]\r\n  z:\r\n",
        "array.x: 0, 0\narray.y:\n  - -0.04\n  - '0.04'\n",
        f"doa:\n  ros__parameters:\n    {PAIR}\n    use_sim_time: true\n    prior:\n",
        f"/robot/doa:\n  {PAIR}\n",
        f"robot:\n  doa:\n    ros__parameters:\n      {PAIR}\n",
        f"ros__parameters:\n  {PAIR}\n  qos_overrides./clock.subscription.depth: 1\n",
        f"---\n{PAIR}\n---\n",
        f"/**:\n  ros__parameters:\n    {PAIR}\ncamera:\n  ros__parameters:\n    fps: 30\n    device: /dev/video0\n",
        "array:\n\xa0\xa0x:\xa0[0, 0]\n  y: [−0.04, 0.04]\n",
        PAIR.encode("utf-16"),
    ],
)
def test_hand_written_array_files_are_parsed(write, text):
    configuration = load_configuration(write(text))
    assert configuration.array.positions.tolist() == [[0, -0.04, 0], [0, 0.04, 0]]
    assert configuration.device == ""


def test_values_take_the_type_of_their_parameter(write):
    configuration = load_configuration(params=[write("device: 010\narray: {frame_id: no, upside_down: yes}")])
    assert (configuration.device, configuration.array.frame_id, configuration.array.upside_down) == ("010", "no", True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("array:\n\tx: [0, 0]", "line 2.*spaces, not tabs"),
        ("array: {x: [0, 0", "not valid YAML"),
        ("array:\n  yaw_dg: 3", "line 2.*did you mean 'array.yaw_deg'"),
        ("array:\n  x: [0, 1cm]", "line 2.*needs a number, not '1cm'"),
        ("array:\n  x: [[0, 1], [1, 0]]", "needs a number"),
        ("array:\n  yaw_deg:\n", "has no value"),
        ("array:\n  x: [0, 0]\n  x: [0, 1]", "line 3.*also set on line 2"),
        ("array: {x: [0, 0, 0], y: [0, 0.1]}", "one per microphone"),
        ("array: {x: [0, 0], y: [-40, 40]}", "positions are in metres"),
        (f"dao:\n  ros__parameters:\n    {PAIR}", "section 'dao' is not for the node"),
        (f"/a/doa:\n  {PAIR}\n/b/doa:\n  {PAIR}", "could be meant"),
        ("", "no microphone positions"),
        ("0.1 0.2\n0.3 0.4", "not a parameter file"),
        (b"RIFF\xff\x00", "not UTF-8"),
        ("array.file: file.yaml", "leads back"),
        ("a: &a {b: *a}", "infinitely nested"),
        pytest.param("#" * 1_000_001, "larger than 1 MB", id="huge"),
    ],
)
def test_error_is_one_line_and_names_file(write, text, message):
    with pytest.raises(InputError, match=f"file.yaml.*{message}") as raised:
        load_configuration(write(text))
    assert "\n" not in str(raised.value)


def test_an_unknown_array_lists_the_presets():
    with pytest.raises(InputError, match=r"neither a file nor a preset.*respeaker_usb"):
        load_configuration("respeaker")


def test_later_layer_takes_precedence(write):
    array = write("array: {file: respeaker_usb, yaw_deg: 10, front_deg: 10, frame_id: a}", "array.yaml")
    params = write("array: {file: pepper, yaw_deg: 20, front_deg: 20}")
    merged = load_configuration(array, [params], {"array.yaw_deg": 30}).array
    assert (merged.channels, merged.frame_id, merged.front_deg, merged.yaw_deg) == ((1, 2, 3, 4), "a", 20, 30)


def test_paths_are_relative_to_the_file_that_names_them(write, tmp_path):
    write(f"{PAIR}\narray.steering_file: head.npz", "arrays/pair.yaml")
    array = load_configuration(params=[write("array.file: arrays/pair.yaml")]).array
    assert array.steering_file == str(tmp_path / "arrays" / "head.npz")


@pytest.mark.parametrize(
    ("node", "device"),
    [("/left/doa", "left"), ("/right/doa", "right"), ("/left/capture", "left"), ("/other/doa", "any")],
)
def test_each_node_reads_its_own_section(write, node, device):
    path = write("/left/doa: {device: left}\n/right/doa: {device: right}\n/**: {device: any}\n/other/doa:\n")
    assert load_configuration(params=[path], node_name=node).device == device


def test_odas_file_gives_positions_channels_and_rate(write):
    configuration = load_configuration(write(ODAS, "odas.cfg"))
    assert configuration.array.positions.tolist() == [[-0.032, 0, 0], [0, -0.032, 0.01], [0.032, 0, 0]]
    assert (configuration.array.channels, configuration.array.stream_channels) == ((1, 3, 2), 6)
    assert configuration.input.sample_rate == 48000


@pytest.mark.parametrize(("old", "new"), [("(2, 4, 3)", "(0, 1, 2)"), ("(2, 4, 3)", "(1, 2)"), ("-0.032", "-3 cm")])
def test_invalid_odas_file_error_names_file(write, old, new):
    with pytest.raises(InputError, match=r"odas\.cfg"):
        load_configuration(write(ODAS.replace(old, new), "odas.cfg"))


@pytest.mark.parametrize("preset", load_presets(), ids=lambda preset: preset.name)
def test_every_preset_describes_its_stream(preset):
    configuration = load_configuration(preset.name)
    assert configuration.array.stream_channels >= configuration.array.n_mics >= 4
    assert configuration.input.sample_rate in (16000, 48000)


YAML_TOKENS = [
    "array",
    "x",
    "doa",
    "/**",
    "ros__parameters",
    "file",
    ": ",
    ":\n",
    "  ",
    "[",
    "]",
    "{",
    "}",
    ",",
    "1",
    "- ",
]


@settings(max_examples=150)
@given(st.lists(st.sampled_from([*YAML_TOKENS, "\n", "&a ", "*a", "!!set ", "? ", "~", '"\\0"']), max_size=14))
def test_arbitrary_text_loads_or_gives_one_line_error(tmp_path_factory, tokens):
    path = tmp_path_factory.getbasetemp() / "any.yaml"
    path.write_text("".join(tokens))
    try:
        load_configuration(params=[path])
    except InputError as error:
        assert "any.yaml" in str(error) and "\n" not in str(error)


def test_a_dump_of_a_running_node_loads_again(tmp_path):
    dump = tmp_path / "dump.yaml"
    values = ["array: {file: ps3_eye}", "estimator: vem", "params: [gone.yaml]", "use_sim_time: false"]
    dump.write_text("/doa:\n  ros__parameters:\n" + "".join(f"    {line}\n" for line in values))
    assert load_configuration(params=[dump]).pipeline.estimator == "vem"


@pytest.mark.parametrize(
    ("values", "playback"),
    [
        ({"array.channels": [4, 3, 2, 1]}, (5,)),
        ({"array.channels": [2, 3, 4, 5]}, ()),
        ({"array.channels": [0, 1, 2, 3], "array.stream_channels": 4}, ()),
        ({"array.channels": [2, 3, 4, 5], "array.playback_channels": [5]}, (5,)),
    ],
)
def test_preset_playback_channel_is_dropped_after_conflicting_remap(values, playback):
    assert load_configuration("respeaker_usb", values=values).array.playback_channels == playback


def test_markdown_fence_error_gives_hint(write):
    with pytest.raises(InputError, match=r"line 1: .*remove the ``` lines"):
        load_configuration(write(f"```yaml\n{PAIR}\n```"))


def test_a_group_may_have_the_name_of_a_node(tmp_path):
    path = tmp_path / "robot.yaml"
    path.write_text("monitor: {port: 80}\nplayer: {rate: 2}\nrecorder: {directory: bags}\n")
    configuration = load_configuration(params=[path], node_name="/monitor")
    assert (configuration.monitor.port, configuration.player.rate) == (80, 2)
    assert configuration.recorder.directory == str(tmp_path / "bags")
