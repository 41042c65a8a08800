from needs import require_module

from doa_ros.benchmarks.endurance import PipelineUnderTest
from doa_ros.benchmarks.endurance.script import run_soak_test, simulate_soak_scene

require_module("pyroomacoustics")


def test_injected_faults_do_not_degrade_tracks_stamps_or_utterances():
    simulation = simulate_soak_scene()
    (row,) = run_soak_test(PipelineUnderTest(simulation.scene.array), simulation, 1)
    assert row["missed"] + row["ghosts"] < 0.1 and row["error_deg"] < 2 and row["rightly_stamped"] == 1
    assert 2 <= row["utterances_per_play"] <= 6  # two talkers, whose sentences are 0.3 s apart
