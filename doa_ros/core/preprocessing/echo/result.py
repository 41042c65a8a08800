"""What the echo canceller returns for each block, and what it reports to the user."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from doa_ros.core.preprocessing.echo.state import DelayState


class EchoBlock(NamedTuple):
    """One block after echo cancellation. The arrays are float32, and must not be written to.

    Attributes:
        samples: (n_mics, 512), the microphones less the echo estimate. Where subtracting it would add power, as just
            after a delay step, the microphones themselves.
        echo_estimate: (n_mics, 512), or None while no echo is predicted.
        reference: (512,), the mono playback. It leads its echo by up to 8 ms if `state.is_locked`, is zero if the state
            is LATE, and is undelayed otherwise. None if no echo can be present.
        state: of the delay.
        is_robot_speaking: the echo is in the microphones, or was in the last 0.5 s (1.5 s if the playback goes on).
        misalignment_power: (513,), the pre-emphasised power of the residual that the filter's uncertainty predicts.
            None once the filter has adapted to the echo path, and while no echo is predicted.
    """

    samples: np.ndarray
    echo_estimate: np.ndarray | None = None
    reference: np.ndarray | None = None
    state: DelayState = DelayState.SEARCHING
    is_robot_speaking: bool = False
    misalignment_power: np.ndarray | None = None


@dataclass(frozen=True)
class EchoStatus:
    has_playback: bool = False  # in the stream or from software, silent or not
    speaking: bool = False  # as EchoBlock.is_robot_speaking
    delay_s: float | None = None  # from the playback to its echo; None while the echo has not been found
    removed_db: float | None = None  # input over output power in the last seconds of playback, talkers included
    drift_ppm: float = 0.0  # by which the loudspeaker's clock is faster than the microphones'
    problems: tuple[str, ...] = ()  # one line each, for the user
    wait_s: float = 0.0  # for which microphone audio waits for its playback
