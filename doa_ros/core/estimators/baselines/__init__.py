"""The classic estimators, for comparison.

SRP-PHAT: DiBiase, "A high-accuracy, low-latency technique for talker localization in reverberant environments using
microphone arrays", PhD thesis, Brown University, 2000.

MUSIC: Schmidt, "Multiple emitter location and signal parameter estimation", IEEE Transactions on Antennas and
Propagation, 1986.
"""
