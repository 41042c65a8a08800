"""The Gaussian mixture model of Laufer and Gannot, used by `vem`, `em`, `mcwf` and `masked_mvdr`.

Numbers in parentheses refer to the equations of "A Bayesian hierarchical mixture of Gaussian model for multi-speaker
DoA estimation and separation". A candidate is a direction of the grid, with steering vector g, and Γ is the noise
coherence. Every speech quantity is scaled by γ = gᴴΓ⁻¹g, so that the iterations use only real numbers: see
docs/algorithms.md.
"""
