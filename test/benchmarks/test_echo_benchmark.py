from needs import require_module
from open_air import VOICES

from doa_ros.benchmarks.echo import CASES, build_echo_scene, compute_metrics, load_methods
from doa_ros.evaluation.simulation import simulate


def test_a_distorting_loudspeaker_is_cancelled_better_than_by_any_peer_at_hand():
    require_module("pystoi")
    simulation = simulate(build_echo_scene(CASES["distorting"], VOICES, seed=0))
    metrics = {name: compute_metrics(method, simulation) for name, method in load_methods().items()}
    removed_db, stoi, _ = metrics.pop("doa_ros, 4 microphones")
    assert removed_db > 30
    assert metrics["none"][0] == 0
    assert stoi > 0.9 > max(other_stoi for _, other_stoi, _ in metrics.values())
