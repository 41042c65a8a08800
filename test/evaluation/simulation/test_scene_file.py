import numpy as np
import pytest
import soundfile
from needs import CHECKOUT, require_module

from doa_ros.core.errors import InputError
from doa_ros.evaluation.scoring.truth_csv import read_truth
from doa_ros.evaluation.simulation import Loudspeaker, Noise, Renderer, Room, Talker, simulate
from doa_ros.evaluation.simulation.scene_file import read_scene

ANNA = "array: respeaker_usb\ntalkers:\n  anna:\n    speech: a.wav\n"


def parse_scene(directory, text):
    (directory / "scene.yaml").write_text(text)
    return read_scene(directory / "scene.yaml")


def test_every_kind_of_key(tmp_path):
    scene = parse_scene(
        tmp_path,
        """
array: respeaker_usb
room: {size_m: [4, 5, 2.5], rt60_s: 4e-1}
yaw_deg: {0: 0, 2.5: -90}
seed: 3
talkers:
  Dr. No:
    speech: {0: a.wav, 6.5: more/b.flac}
    azimuth_deg: {0: 010, 8: 90.5}
  2: {speech: b.wav, azimuth_deg: -45, level_db: -6}
noises:
  motor: {azimuth_deg: 180, end_s: 4}
  radio: {azimuth_deg: 0, sound: song.wav}
""",
    )
    assert (scene.array.n_mics, scene.yaw_deg, scene.seed) == (4, {0: 0, 2.5: -90}, 3)
    assert scene.room == Room(size_m=(4, 5, 2.5), rt60_s=0.4)
    assert scene.talkers == [
        Talker(
            name="Dr. No", speech={0: tmp_path / "a.wav", 6.5: tmp_path / "more/b.flac"}, azimuth_deg={0: 10, 8: 90.5}
        ),
        Talker(name="2", speech=tmp_path / "b.wav", azimuth_deg=-45, level_db=-6),
    ]
    assert scene.noises == [
        Noise(name="motor", sound="motor", azimuth_deg=180, end_s=4),
        Noise(name="radio", sound=tmp_path / "song.wav", azimuth_deg=0),
    ]


def test_robot_keys(tmp_path):
    scene = parse_scene(
        tmp_path,
        """
array: respeaker_usb
x_m: {1: 0, 5.5: 2}
gains_db: [0, 0, 12, 0]
position_error_m: 0.005
loudspeaker:
  speech: {0.5: hello.wav}
  delay_s: 0.2
  looped_back: false
noises:
  motor: {azimuth_deg: 180, on_robot: true}
""",
    )
    assert (scene.x_m, scene.gains_db, scene.position_error_m) == ({1: 0, 5.5: 2}, (0, 0, 12, 0), 0.005)
    assert scene.loudspeaker == Loudspeaker(speech={0.5: tmp_path / "hello.wav"}, delay_s=0.2, looped_back=False)
    assert scene.noises[0].on_robot


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no array"),
        ("array: respeaker_usb", "no talkers"),
        ("array: {x: [0, 0.1]}", "a file of their own"),
        (ANNA, "talkers.anna has no azimuth_deg"),
        (ANNA + "    azimuth: 30", "line 5: .* did you mean 'azimuth_deg'"),
        (ANNA + "    azimuth_deg: [0, 90]", "azimuth_deg is a list"),
        (ANNA + "    azimuth_deg: left", "needs a number"),
        (ANNA + "    speech: b.wav", "set twice"),
        (ANNA + "    level_db: {0: 0, 1: -6}", "cannot change over time"),
        (ANNA + "    azimuth_deg: 0\n    start_s: 5\n    end_s: 2", "ends before it starts"),
        (ANNA + "duration_s: 1e9", "at most"),
        (ANNA + "room: {rt60: 1}", "did you mean 'room.rt60_s'"),
        (ANNA.replace("anna", "../anna"), "without slashes"),
        ("array: respeaker_usb\nloudspeaker: {level_db: 0}", "loudspeaker has no speech"),
        ("loudspeaker: hello.wav", "indent its keys"),
        ("talkers:\n  - speech: a.wav", "write 'NAME:'"),
    ],
)
def test_errors_name_file_and_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=rf"scene\.yaml.*{message}"):
        parse_scene(tmp_path, text)


def test_demo_clip_and_truth_match_demo_scene():
    require_module("pyroomacoustics")
    simulation = simulate(read_scene(CHECKOUT / "demo/scene.yaml"))
    clip = soundfile.read(CHECKOUT / "demo/clip.flac")[0]
    assert np.corrcoef(simulation.mixture.ravel(), clip.ravel())[0, 1] > 0.99
    for saved, true in zip(read_truth(CHECKOUT / "demo/truth.csv").segments, simulation.truth.segments, strict=True):
        assert tuple(saved) == pytest.approx(tuple(true), abs=1e-3)


def test_truth_keeps_the_names_of_noises_unless_they_are_ambiguous(tmp_path):
    require_module("pyroomacoustics")
    soundfile.write(tmp_path / "a.wav", np.random.default_rng(0).normal(0, 0.1, 8000), 16000)
    noises = "".join(f"  {name}: {{azimuth_deg: 90}}\n" for name in ("doorbell", "Anna", "7"))
    scene = parse_scene(tmp_path, f"{ANNA}    azimuth_deg: 0\nroom: {{rt60_s: 0}}\nnoises:\n{noises}")
    assert Renderer(scene).get_truth().select_sounds().talkers == ["doorbell", "noise Anna", "noise 7"]
