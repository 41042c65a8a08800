/**:
  ros__parameters:
    array:
      x: [0.1, 0.07071, 0.0, -0.07071, -0.1, -0.07071, 0.0, 0.07071]
      y: [0.0, 0.07071, 0.1, 0.07071, 0.0, -0.07071, -0.1, -0.07071]
      stream_channels: 8
    input:
      sample_rate: 16000

preset:
  ros__parameters:
    product: 8 microphones on a ring, 20 cm across
    source: Xiao's slides, and the REVERB Challenge
    forward: the microphone of channel 0
    verified_on_hardware: false
