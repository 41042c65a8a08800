"""The default estimator: a mixture of directions over the bins where sounds begin, weighed by a small network.

A stream goes through `scorer`, which computes the features and runs `network`, and then through `peaks`. A whole
recording is fitted by EM in `batch`, and the network says which sources are talkers.
The other estimators ask the same network whether their detections are speech.

Literature:
    N. Ito, S. Araki, T. Nakatani, "Complex angular central Gaussian mixture model for directional statistics in
    mask-based microphone array signal processing", EUSIPCO 2016.
    L. Feng and others, "Were RNNs all we needed?", arXiv:2410.01201, 2024 (the minGRU).
"""
