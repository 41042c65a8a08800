"""The training command runs, resumes, and writes weights of the shipped form."""

import sys

import numpy as np
from needs import require_module
from open_air import VOICES

from doa_ros.core.estimators.onset_mixture.network import load_weights


def test_a_run_resumes_and_writes_weights_like_the_shipped_ones(tmp_path, monkeypatch, capsys):
    require_module("torch")
    import training.__main__ as command
    from training.recipe import Recipe

    monkeypatch.setattr(command, "Recipe", lambda: Recipe(batch_size=2, mixture_count=3, buffer_size=2, refill_size=2))
    corpus = f"{VOICES[0].parent}=1"
    for step_count in (1, 2):
        arguments = ["--speech", corpus, "--sounds", corpus, "--out", str(tmp_path), "--steps", str(step_count)]
        monkeypatch.setattr(sys, "argv", ["training", *arguments])
        command.main()
    assert [line.split(":")[0].split(", ")[1] for line in capsys.readouterr().out.splitlines()] == ["step 1", "step 2"]
    with np.load(tmp_path / "weights.npz") as weights:
        assert all(np.isfinite(values).all() for values in weights.values())
        shapes = {name: values.shape for name, values in weights.items()}
    assert shapes == {name: values.shape for name, values in load_weights().items()}
