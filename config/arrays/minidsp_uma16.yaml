/**:
  ros__parameters:
    array:
      x: [0.021, 0.063, 0.021, 0.063, 0.021, 0.063, 0.021, 0.063, -0.063, -0.021, -0.063, -0.021, -0.063, -0.021,
          -0.063, -0.021]
      y: [-0.063, -0.063, -0.021, -0.021, 0.021, 0.021, 0.063, 0.063, 0.063, 0.063, 0.021, 0.021, -0.021, -0.021,
          -0.063, -0.063]
      stream_channels: 16
    input:
      sample_rate: 48000

preset:
  ros__parameters:
    product: miniDSP UMA-16
    source: Acoular minidsp_uma-16.xml
    forward: the edge with channels 1, 3, 5 and 7
    verified_on_hardware: false
    note: Acoular up to 24.03 had x negated, so check mirroring.
    device_name: UMA16
