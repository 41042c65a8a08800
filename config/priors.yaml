# The priors, at their defaults. Copy the file, edit it,
# and pass it as params:=FILE or --params FILE. docs/algorithms.md describes the model.
/**:
  ros__parameters:
    # The spatial prior, for every estimator.
    # A sector is a pair of azimuths in array.frame_id, and runs counter-clockwise from the first to the second.
    prior:
      # exclude_deg: [160.0, -160.0]  # never reported, for example the robot's own fan
      # favour_deg: [-60.0, 60.0]     # sectors with a higher prior probability
      favour_weight: 3.0              # the factor on that probability

    # The model of Laufer and Gannot, for the estimator vem and the separator mcwf.
    # A learned prior starts from its value here. A fixed one keeps it.
    vem:
      a: 1.0                          # speech precision: Gamma(a, b)
      b: 1.0                          # times the power in the candidate's beam, so that gain does not matter
      learn_a: true
      learn_b: true

      c0: 1.0                         # noise precision: Gamma(c0, d0)
      d0: 1.0                         # times the noise power first measured
      learn_c0: true
      learn_d0: true

      alpha0: 1.0                     # the direction map ψ: Dirichlet(alpha0)
      learn_alpha0: true

      noise_field: spherical          # the noise's coherence: spherical, cylindrical or white
      loading: 0.01                   # added to its diagonal

    # The same without priors, for the estimator em and the separator masked_mvdr.
    em:
      noise_field: spherical
      loading: 0.01
