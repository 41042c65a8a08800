/**:
  ros__parameters:
    array:
      x: [0.0, -0.04, -0.02, 0.02, 0.04, 0.02, -0.02]
      y: [0.0, 0.0, 0.035, 0.035, 0.0, -0.035, -0.035]
      stream_channels: 7
    input:
      sample_rate: 48000

preset:
  ros__parameters:
    product: Azure Kinect DK
    source: azure_kinect_dk.cfg in xiaotaw/odas (a third party)
    forward: the microphone of channel 4
    verified_on_hardware: false
    note: Where the camera points in these axes is not known, so check the yaw.
    device_name: Azure Kinect Microphone Array
