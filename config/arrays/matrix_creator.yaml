/**:
  ros__parameters:
    array:
      x: [0.020091, -0.020091, -0.048504, -0.048504, -0.020091, 0.020091, 0.048504, 0.048504]
      y: [-0.048504, -0.048504, -0.020091, 0.020091, 0.048504, 0.048504, 0.020091, -0.020091]
      stream_channels: 8
    input:
      sample_rate: 48000

preset:
  ros__parameters:
    product: MATRIX Creator
    source: matrix-io/matrix-creator-hal and ODAS matrix_creator.cfg, which agree
    forward: midway between the microphones of channels 6 and 7
    verified_on_hardware: false
