/**:
  ros__parameters:
    array:
      x: [-0.0232, -0.0463, -0.0232, 0.0232, 0.0463, 0.0232]
      y: [0.0401, 0.0, -0.0401, -0.0401, 0.0, 0.0401]
      channels: [0, 1, 2, 3, 4, 5]
      stream_channels: 8
    input:
      sample_rate: 16000

preset:
  ros__parameters:
    product: ReSpeaker 6-mic HAT
    source: ODAS respeaker_6_mic_array.cfg
    forward: the microphone of channel 4
    verified_on_hardware: false
    note: Channels 6 and 7 are playback, but the driver sometimes starts with them elsewhere.
    device_name: seeed-8mic-voicecard
