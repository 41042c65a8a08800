/**:
  ros__parameters:
    array:
      x: [0.0, 0.0, 0.037, 0.037, 0.0, -0.037, -0.037]
      y: [0.0, 0.043, 0.021, -0.021, -0.043, -0.021, 0.021]
      channels: [0, 1, 2, 3, 4, 5, 6]
      stream_channels: 8
    input:
      sample_rate: 48000

preset:
  ros__parameters:
    product: miniDSP UMA-8
    source: ODAS minidsp.cfg
    forward: midway between the microphones of channels 2 and 3
    verified_on_hardware: false
    note: Needs the raw firmware. Sources disagree on where the ring starts, so check the yaw.
    device_name: micArray RAW
