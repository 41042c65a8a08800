/**:
  ros__parameters:
    array:
      x: [0.0, 0.0, 0.0, 0.0]
      y: [-0.03, 0.01, -0.01, 0.03]
      stream_channels: 4
    input:
      sample_rate: 16000

preset:
  ros__parameters:
    product: PlayStation Eye
    source: ODAS pseye.cfg and HARK's pseye_rectf, which agree
    forward: broadside to the line
    verified_on_hardware: false
    note: The channels are not in spatial order. ODAS opens it at 48 kHz.
    device_name: USB Camera-B4.09.24.1
