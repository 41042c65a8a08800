/**:
  ros__parameters:
    array:
      x: [0.05, 0.0, -0.05, 0.0]
      y: [0.0, 0.05, 0.0, -0.05]
      channels: [1, 2, 3, 4]
      stream_channels: 6
      playback_channels: [5]
      pitch_deg: 10.0
      roll_deg: -5.0
