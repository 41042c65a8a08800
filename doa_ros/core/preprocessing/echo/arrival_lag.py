"""How late the playback arrives, and for how long microphone audio waits for it."""

from doa_ros.core.preprocessing.echo.parameters import DelayParameters
from doa_ros.core.preprocessing.echo.spectra import BLOCK
from doa_ros.core.stream.block import RATE


class ArrivalLagEstimator:
    """Holds the recent maximum of the samples by which a playback block arrived after the audio that needs it."""

    def __init__(self, parameters: DelayParameters):
        self._max_wait, self._timeout_blocks = parameters.max_wait_s * RATE, parameters.reference_timeout_blocks
        self._arrival_lag = self._n_blocks_on_time = 0

    @property
    def is_too_late(self) -> bool:
        return self._arrival_lag > self._max_wait

    @property
    def wait_s(self) -> float:
        """0 if the playback is on time, or so late that waiting is useless."""
        return 0.0 if self.is_too_late else self._arrival_lag / RATE

    def reset(self) -> None:
        self._arrival_lag = 0

    def add_arrival(self, arrival_lag: int) -> None:
        if arrival_lag > self._arrival_lag // 2:
            self._arrival_lag, self._n_blocks_on_time = max(self._arrival_lag, arrival_lag), 0

    def count_block(self) -> None:
        self._n_blocks_on_time += 1
        if self._n_blocks_on_time > self._timeout_blocks:
            self.reset()

    def allows_wait(self, n_pending_blocks: int) -> bool:
        """Return whether missing playback can still be expected, after `n_pending_blocks` have been captured."""
        return self.wait_s > 0 and n_pending_blocks * BLOCK <= min(self._arrival_lag + BLOCK, self._max_wait) + BLOCK
