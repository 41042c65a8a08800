/**:
  ros__parameters:
    array:
      x: [-0.0195, -0.0195, 0.0489, -0.046]
      y: [0.0606, -0.0606, 0.0, 0.0]
      z: [0.0331, 0.0331, 0.076, 0.0814]
      stream_channels: 4
    input:
      sample_rate: 48000

preset:
  ros__parameters:
    product: NAO's head, versions 3.3 and 4
    source: Aldebaran's documentation, 1.14
    forward: the face
    verified_on_hardware: false
    note: The order is taken to be left, right, front, rear. The head shadows the microphones, so a steering table
      helps. Not for V5 or V6.
