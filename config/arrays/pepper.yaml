/**:
  ros__parameters:
    array:
      x: [-0.0267, -0.0267, 0.0313, 0.0313]
      y: [0.0343, -0.0343, 0.0343, -0.0343]
      stream_channels: 4
    input:
      sample_rate: 48000

preset:
  ros__parameters:
    product: Pepper's head
    source: ODAS pepper.cfg
    forward: the face
    verified_on_hardware: false
    note: The order is taken to be rear left, rear right, front left, front right.
