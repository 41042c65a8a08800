"""The settings of the two ways to fit the mixture."""

from dataclasses import dataclass

from doa_ros.core.array.acoustics import NOISE_FIELDS
from doa_ros.core.estimators.settings import EstimatorSettings, make_high_hz_field
from doa_ros.core.fields import setting


@dataclass(frozen=True)
class MixtureSettings(EstimatorSettings):
    high_hz: float = make_high_hz_field(3400.0)
    frame_size: int = setting(
        1024, "Frame length at 16 kHz; frames overlap by 75%", "samples", choices=(512, 1024, 2048)
    )
    iterations: int = setting(40, "Iterations on a recording", "", 1, 1000)
    live_iterations: int = setting(3, "Iterations on each update of a stream", "", 1, 100)
    noise_field: str = setting("spherical", "The noise's coherence Γ", choices=NOISE_FIELDS)
    loading: float = setting(0.01, "Added to the diagonal of Γ, which is singular at low frequencies", "", 1e-6, 1)
    smoothing_deg: float = setting(1.5, "Blurs ψ before its peaks are taken", "deg", 0, 20)
    refinements: int = setting(1, "Times that a recording's separator re-estimates g; the paper has 0", "", 0, 10)
    prune_below: float = setting(
        7.0, "Shortcut: a bin whose best beam is not this many times the noise is all noise; 0 for off", "", 0, 100
    )
    prune_to: int = setting(
        24, "Shortcut: each bin keeps this many candidates, its strongest; 0 keeps all", "", 0, 1000
    )
    segment_s: float = setting(8.0, "Shortcut: a recording is fitted in parts of this length", "s", 1, 600)

    @property
    def frame_hop(self) -> int:
        return self.frame_size // 4


@dataclass(frozen=True)
class EmSettings(MixtureSettings):
    """The settings of the estimator `em` and the separator `masked_mvdr`."""

    PREFIX = "em."


@dataclass(frozen=True)
class VemSettings(MixtureSettings):
    """The settings of the estimator `vem` and the separator `mcwf`. A learned prior starts from its value here."""

    PREFIX = "vem."

    a: float = setting(1.0, "Shape of the prior on speech precision", "", 1e-3, 1e3)
    b: float = setting(1.0, "Its rate, as a multiple of the power in the candidate's beam", "", 1e-3, 1e3)
    c0: float = setting(1.0, "Shape of the prior on noise precision", "", 1e-3, 1e6)
    d0: float = setting(1.0, "Its rate, as a multiple of the noise power first measured", "", 1e-3, 1e6)
    alpha0: float = setting(1.0, "Dirichlet prior on ψ: the bins that each candidate starts with", "", 1e-3, 1e6)
    learn_a: bool = setting(True, "Learn a, or keep it fixed")
    learn_b: bool = setting(True, "Learn b, or keep it fixed")
    learn_c0: bool = setting(True, "Learn c0, or keep it fixed")
    learn_d0: bool = setting(True, "Learn d0, or keep it fixed")
    learn_alpha0: bool = setting(True, "Learn alpha0, or keep it fixed")
    newton_steps: int = setting(5, "Steps of each search for alpha0", "", 1, 100)
    approximate_digamma: bool = setting(True, "Shortcut: update a in closed form, taking exp Ψ(x) for x − ½")
