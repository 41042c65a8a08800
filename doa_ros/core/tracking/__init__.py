"""Follows sources from their detections. It knows no acoustics: an estimator has already said what each one is.

`tracker.Tracker` is put together from separate parts, and calls them in this order for each block:
`motion` predicts, `association` pairs detections with sources, `source` updates them, and `lifecycle` initiates,
confirms, merges and deletes. `position` triangulates a talker from the array's travel.

Literature:
    H. A. P. Blom, Y. Bar-Shalom, "The interacting multiple model algorithm for systems with Markovian switching
    coefficients", IEEE Transactions on Automatic Control 33(8), 1988.
"""
