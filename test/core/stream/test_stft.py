import numpy as np
import pytest

from doa_ros.core.stream.stft import InverseStft, Stft


@pytest.mark.parametrize(("size", "hop"), [(512, 256), (1024, 256)])
def test_the_inverse_restores_the_input_piece_by_piece(size, hop):
    samples = np.random.default_rng(0).standard_normal((3, 5120)).astype(np.float32)
    forward, inverse = Stft(3, size, hop), InverseStft(size, hop)
    pieces = [inverse.push(forward.push(piece)) for piece in np.split(samples, [100, 700, 701, 3000], axis=1)]
    restored = np.concatenate(pieces, axis=1)[:, inverse.delay :]
    np.testing.assert_allclose(restored, samples[:, : -inverse.delay], atol=1e-5)
