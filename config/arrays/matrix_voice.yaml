/**:
  ros__parameters:
    array:
      x: [0.0, -0.03813, -0.02098, 0.01197, 0.03591, 0.03281, 0.005, -0.02657]
      y: [0.0, 0.00358, 0.03204, 0.03638, 0.01332, -0.01977, -0.03797, -0.02758]
      stream_channels: 8
    input:
      sample_rate: 48000

preset:
  ros__parameters:
    product: MATRIX Voice
    source: matrix-io/matrix-creator-hal and ODAS matrix_voice.cfg, which agree
    forward: between the microphones of channels 4 and 5
    verified_on_hardware: false
