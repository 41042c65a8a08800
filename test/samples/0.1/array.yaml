/**:
  ros__parameters:
    array:
      x: [-0.032, 0.0, 0.032, 0.0]
      y: [0.0, -0.032, 0.0, 0.032]
      channels: [1, 2, 3, 4]
      stream_channels: 6
    input:
      sample_rate: 16000

preset:
  ros__parameters:
    product: ReSpeaker USB Mic Array v2.0
    source: respeaker/usb_4_mic_array (odas.cfg) and ODAS respeaker_usb_4_mic_array.cfg, which agree
    forward: the microphone of channel 3
    verified_on_hardware: false
    note: Needs the 6-channel firmware. Channel 0 is processed and 5 is playback. The firmware's own angle has another
      zero.
    device_name: ReSpeaker 4 Mic Array
