"""EM clustering of eigenvectors, and its k-means baseline.

After Xiao, Zhao, Nguyen, Jones, Chng and Li, "An expectation-maximization eigenvector clustering approach to direction
of arrival estimation of multiple speech sources": select the time-frequency bins that one talker dominates, take the
principal eigenvector of each bin's local covariance, and cluster the eigenvectors by direction.
"""
