"""What an estimator tells the tracker. Angles are radians in the array's frame."""

import math
from typing import NamedTuple

DETECTION_TAIL_S = 0.2  # for which detections go on after a sound has ended
MIN_INFORMATION = 0.03  # added to Detection.information, so that every detection has some weight


class Detection(NamedTuple):
    """A source in one block. It does not say whose track it belongs to."""

    azimuth: float
    elevation: float  # NaN where it is not measured
    variance: float  # rad², of the azimuth's error
    talker_logit: float  # ln of the odds of a talker against nothing
    sound_logit: float  # the same for any other sound
    bias: float = 0.0  # the standard deviation of the azimuth's error that no averaging removes
    mirror_azimuth: float = math.nan  # where the source may be instead, if the microphones form a line
    # How much of the azimuth is measured in this block and not remembered from earlier ones; 1 for a typical word.
    information: float = 1.0

    @property
    def probabilities(self) -> tuple[float, float]:
        """Of a talker, and of any source."""
        talker_odds, sound_odds = math.exp(min(self.talker_logit, 50)), math.exp(min(self.sound_logit, 50))
        total = 1 + talker_odds + sound_odds
        return talker_odds / total, 1 - 1 / total
