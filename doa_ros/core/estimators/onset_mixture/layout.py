"""The sizes and scales that the weights were trained for. `training/` imports them: a change needs a new run."""

import enum
import math

import numpy as np

# Frequency: 48 bands of 2, 4 and 8 STFT bins, from 125 Hz to 7.1 kHz.
FIRST_BIN = 4
BAND_WIDTHS = np.repeat([2, 4, 8], 16)
BAND_STARTS = BAND_WIDTHS.cumsum() - BAND_WIDTHS  # counted from FIRST_BIN
BAND_COUNT, BIN_COUNT = len(BAND_WIDTHS), int(BAND_WIDTHS.sum())
BAND_CENTRE_BINS = FIRST_BIN + BAND_STARTS + (BAND_WIDTHS - 1) / 2
RESOLVED_BIN_COUNT = 96  # the lowest bins, which the network reads one by one to see the harmonics
# (BAND_COUNT, 16) indices into a block's two frames, flattened. A narrow band repeats its bins.
BAND_MEMBERS = (
    BAND_STARTS[:, None] + np.arange(16) // 2 % BAND_WIDTHS[:, None] + np.arange(16) % 2 * BIN_COUNT
).astype(np.intp)
# (BIN_COUNT, BAND_COUNT) the matrix that averages each band's bins.
BAND_AVERAGE = np.repeat(np.eye(BAND_COUNT) / BAND_WIDTHS, BAND_WIDTHS, 0).astype(np.float32)

# Direction: cells of azimuth, each with steering vectors at five (azimuth offset, elevation) pairs in degrees.
CELL_COUNT = 36
CELL_RAD = math.tau / CELL_COUNT
CELL_AZIMUTHS = np.arange(CELL_COUNT) * CELL_RAD - math.pi
LEVEL_ARRAY_TEMPLATES_DEG = (-2.5, 10), (2.5, 10), (0, 32), (0, 50), (0, 68)
OTHER_ARRAY_TEMPLATES_DEG = (-2.5, 3), (2.5, 3), (0, 25), (0, 50), (0, -25)
TEMPLATE_COUNT = len(LEVEL_ARRAY_TEMPLATES_DEG)

# Power is in nepers, that is ln(power).
MIN_POWER = 1e-18
DYNAMIC_RANGE = 18.0  # below the level, where the log power is clipped
LEVEL_DECAY = 0.022  # per block, of the level: the peak over all bins
PEAK_DECAY = 0.22  # per frame, of each bin's peak; about as fast as reverberation
BACKGROUND_BLOCKS = 12  # the time constant of each bin's mean log power
NOISE_FLOOR_RISE = 0.02  # per block
REFERENCE_RANGE = 12.0  # below the playback's level, where its envelope is clipped
MIN_REFERENCE_LEVEL = -15.0
ECHO_FEATURE_COUNT = 6  # for each band

SPECTRAL_BLOCK_COUNT = 2  # recurrent blocks that read the whole spectrum
NORM_EPSILON = 0.1  # added to the mean square by which a cell's channels are normalised

# The likelihood.
DIAGONAL_LOADING = 0.05  # of the diffuse coherence; less would magnify the mismatch between microphones
SENSOR_NOISE = 0.02  # relative to the diffuse field
CONCENTRATION = 0.85  # λ of the complex angular Gaussian
MAX_DEGREES_OF_FREEDOM = 8  # with more, a reflection would be as certain as a talker

# The refinement of a peak.
REFINEMENT_STEP_RAD = math.radians(1.5)  # of the finite differences
REFINEMENT_PRIOR_PRECISION = math.radians(12) ** -2
MAX_REFINEMENT_RAD = math.radians(8)
# The step is multiplied by REFINEMENT_GAIN / (1 - PRIOR_DISCOUNT * the prior's fraction of the precision). A robust
# likelihood's Newton step falls short, and the prior's pull would bias an average over blocks.
REFINEMENT_GAIN, PRIOR_DISCOUNT = 1.2, 0.7


def get_template_angles_deg(is_level: bool) -> tuple[tuple[float, float], ...]:
    return LEVEL_ARRAY_TEMPLATES_DEG if is_level else OTHER_ARRAY_TEMPLATES_DEG


class Output(enum.IntEnum):
    """The network's output channels, for each cell. A scale is the ln of a standard deviation in cells."""

    TALKER = 0  # logit, against nothing
    SOUND = 1  # logit, against nothing
    OFFSET = 2  # from the cell's centre to the source, in cells
    OFFSET_SCALE = 3
    RESIDUAL_SCALE = 4  # of the refined azimuth's error, however sharp the likelihood
    REFINEMENT_SCALE = 5  # of the further error when the likelihood is flat
    BIAS_SCALE = 6  # of the error that remains after averaging over blocks
