/**:
  ros__parameters:
    array:
      x: [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0]
      y: [-0.28, -0.2, -0.12, -0.04, 0.04, 0.12, 0.2, 0.28]
      stream_channels: 8
    input:
      sample_rate: 16000

preset:
  ros__parameters:
    product: 8 microphones in a line, 8 cm apart
    source: Laufer and Gannot's experiments
    forward: broadside to the line, with channel 0 on the right
    verified_on_hardware: false
