/**:
  ros__parameters:
    array:
      x: [0.033, 0.033, -0.033, -0.033]
      y: [-0.033, 0.033, 0.033, -0.033]
      channels: [2, 3, 4, 5]
      stream_channels: 6
    input:
      sample_rate: 16000

preset:
  ros__parameters:
    product: ReSpeaker XVF3800
    source: respeaker/reSpeaker_XVF3800_USB_4MIC_ARRAY
    forward: midway between the microphones of channels 2 and 3
    verified_on_hardware: false
    note: Needs the 6-channel firmware. Some boards report 0.022 m for 0.033 m, and the ports are on the logo's side,
      so check scale and mirroring.
    device_name: XVF3800 4-Mic Array
