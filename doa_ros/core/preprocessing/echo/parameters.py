"""The echo canceller's parameters. Counts are in blocks of 512 samples (32 ms), and decays are per block."""

from dataclasses import dataclass


@dataclass(frozen=True)
class DelayParameters:
    """Of the delay estimators and the state machine."""

    max_delay_s: float = 1.0  # searched in every block; a longer delay is found later, and reported
    max_wait_s: float = 0.5  # of microphone audio for its playback
    min_score: float = 8.0  # of a GCC-PHAT peak, in standard deviations; chance reaches 4.5
    min_confirmation_score: float = 5.5  # of a peak at the current delay
    min_peak_ratio: float = 1.4  # of a peak to the highest other one, such as a pitch period away
    max_tone_bandwidth_hz: float = 300.0  # a narrower reference has too few bins for GCC-PHAT
    min_coherence: float = 0.7  # of the echo estimate with the microphones, for the estimate to count as correct
    # A model that has adapted only on playback this much weaker, such as its noise, is replaced if it does not fit.
    max_level_rise: float = 300.0
    lead_samples: int = 128  # filter taps before the strongest arrival, which need not be the first
    search_interval_blocks: int = 4  # where a search in every block is not needed
    max_mismatch_blocks: int = 10  # before the echo counts as lost
    inaudible_warning_blocks: int = 100  # of playback without an echo
    reference_timeout_blocks: int = 40  # of silent playback, after which nothing is processed
    speaking_hold_blocks: int = 16  # bridges the pauses between words
    max_pause_blocks: int = 48  # likewise between the phrases of one recording, whose noise floor goes on


@dataclass(frozen=True)
class LoudspeakerParameters:
    """Of the Kalman filter for the loudspeaker. Each pair is a prior standard deviation and its growth per block."""

    knees: tuple[float, ...] = (0.03, 0.06, 0.1, 0.15, 0.22, 0.32, 0.46, 0.65)  # of the non-linearity; full scale is 1
    volume_std: tuple[float, float] = (1e-3, 1e-3)  # relative
    timing_std: tuple[float, float] = (1e-2, 2e-3)  # samples
    slope_std: tuple[float, float] = (0.05, 3e-4)  # of the non-linearity's change of slope at a knee
    unmodelled_fraction: float = 0.015  # of the distortion's power: aliasing, memory, and peaks not yet observed
    drift_std_ppm: tuple[float, float] = (150.0, 0.1)
    # An unconverged filter absorbs part of the drift, so the drift starts with more process noise, which decays.
    initial_drift_noise_ppm: float = 8.0
    initial_drift_noise_decay: float = 0.95
    # The volume or the timing has stepped if it explains this fraction of the error, with this chi-square statistic.
    min_step_fraction: float = 0.4
    min_step_statistic: float = 40.0


@dataclass(frozen=True)
class GainParameters:
    """Of the estimate of a gain that varies within a block."""

    n_segments: int = 16  # linear pieces per block
    variance_range: tuple[float, float] = (1e-6, 0.03)  # of the relative change of gain per segment
    evidence_margin: float = 2.5  # by which a block must support more variance than at present, to raise it
    max_step_variance: float = 0.01  # of the relative gain at the start of a block
    peak_decay: float = 0.99
    n_iterations: int = 3
    noise_correlation: float = 3.0  # samples per independent sample of the error, over all microphones
    min_coherence: float = 0.2  # of the echo estimate, for a fit: a delay step would drive the gain to 0
    max_ratio: float = 10.0  # of gain change within one block


@dataclass(frozen=True)
class FilterParameters:
    """Of the adaptive filter for the room. Each profile is the second partition's relative power, and its decay."""

    n_partitions: int = 11  # of 512 taps: 352 ms
    prior_profile: tuple[float, float] = (0.015, 0.55)  # a near loudspeaker in a usual room
    change_profile: tuple[float, float] = (0.5, 0.6)  # upper bound for a change of the echo path
    cutoff_hz: float = 150.0  # speech hardly excites the taps below, so their prior variance is small
    process_noise: float = 5e-7  # per block, relative to the taps' power
    leakage: float = 2e-4  # per block, of taps that are entirely uncertain
    # The exact weights of a half-observed frame, 0.5 and 2, converge more slowly on speech.
    misalignment_weight: float = 0.7
    noise_weight: float = 1.2
    min_own_fraction: float = 0.08  # of a bin's power that is not spectral leakage, for a full step
    variance_step_size: float = 0.6
    # Misalignment is the predicted fraction of the error power that filter mismatch causes.
    misalignment_decay: float = 0.97
    data_reuse_thresholds: tuple[float, ...] = (0.48, 0.65)  # each one exceeded adds an update on a past block
    unconverged_misalignment: float = 0.65  # above it, the residual may be as loud as a talker
    converged_misalignment: float = 0.42  # below it, and with a small error, the filter adapts at intervals
    max_gain_error: float = 0.05  # of the echo estimate, relative
    converged_interval_blocks: int = 6
    min_broadband_bins: float = 8.0  # effective width of the playback's mean spectrum; a tone has 2 to 4


@dataclass(frozen=True)
class PathChangeParameters:
    """Of the echo path change detector. Thresholds are in standard deviations under the null hypothesis."""

    decay: float = 0.8
    threshold: float = 6.5
    suspicion_threshold: float = 3.0  # above it, the filter adapts in every block
    statistic_after_alarm: float = 4.5
    variance_growth: float = 10.0  # at the threshold; it doubles with each standard deviation above
    band_threshold: float = 2.5


@dataclass(frozen=True)
class EchoParameters:
    delay: DelayParameters = DelayParameters()
    loudspeaker: LoudspeakerParameters = LoudspeakerParameters()
    gain: GainParameters = GainParameters()
    filter: FilterParameters = FilterParameters()
    path_change: PathChangeParameters = PathChangeParameters()
