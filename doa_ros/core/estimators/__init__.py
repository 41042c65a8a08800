"""The estimators, keyed by the values of the `estimator` setting.

Each localises the talkers of a recording, and returns detections and the direction map ψ on a stream. `onset` is the
default, `laufer_gannot` and `xiao` implement two publications, and `baselines` holds the classic methods.

ψ is a probability per azimuth. Onsets are time-frequency bins whose power rises, where the direct sound dominates.
"""

from doa_ros.core.estimators.base import Estimator
from doa_ros.core.estimators.baselines.music import Music
from doa_ros.core.estimators.baselines.srp_phat import SrpPhat
from doa_ros.core.estimators.laufer_gannot.estimator import Em, Vem
from doa_ros.core.estimators.onset_mixture.estimator import OnsetMixture
from doa_ros.core.estimators.xiao.bin_kmeans import BinKmeans
from doa_ros.core.estimators.xiao.estimator import EigenEm

ESTIMATORS: dict[str, type[Estimator]] = {
    "onset_mixture": OnsetMixture,
    "vem": Vem,
    "em": Em,
    "eigen_em": EigenEm,
    "bin_kmeans": BinKmeans,
    "srp_phat": SrpPhat,
    "music": Music,
}
