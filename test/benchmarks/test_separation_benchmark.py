import numpy as np
from needs import require_module
from open_air import VOICES

from doa_ros.benchmarks.separation import CASES, build_separation_scene, score_methods
from doa_ros.evaluation.simulation import simulate


def test_separation_improves_sdr_while_array_rotates():
    require_module("pystoi")
    scenes = [build_separation_scene(CASES["ring of 8, turning"], VOICES, seed) for seed in range(3)]
    scores = [score_methods(simulate(scene), is_static=False) for scene in scenes]
    assert np.mean([metrics["raw microphone"]["sdr_db"] for metrics in scores]) < 0
    assert np.mean([metrics["guided_mvdr, live"]["sdr_db"] for metrics in scores]) > 7
