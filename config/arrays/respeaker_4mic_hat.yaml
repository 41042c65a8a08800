/**:
  ros__parameters:
    array:
      x: [-0.0405, 0.0, 0.0405, 0.0]
      y: [0.0, 0.0405, 0.0, -0.0405]
      stream_channels: 4
    input:
      sample_rate: 16000

preset:
  ros__parameters:
    product: ReSpeaker 4-mic HAT
    source: ODAS respeaker_4_mic_array.cfg
    forward: the microphone of channel 2
    verified_on_hardware: false
    note: Runs clockwise, unlike the USB array. The driver sometimes starts with its channels rotated by two.
    device_name: seeed-4mic-voicecard
