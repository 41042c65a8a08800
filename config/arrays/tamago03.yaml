/**:
  ros__parameters:
    array:
      x: [0.035, 0.02475, 0.0, -0.02475, -0.035, -0.02475, 0.0, 0.02475]
      y: [0.0, 0.02475, 0.035, 0.02475, 0.0, -0.02475, -0.035, -0.02475]
      stream_channels: 8
    input:
      sample_rate: 16000

preset:
  ros__parameters:
    product: TAMAGO-03
    source: one user's hardware notes
    forward: the microphone of channel 0
    verified_on_hardware: false
    note: The radius may be 0.0365 m instead.
    device_name: TAMAGO-03
