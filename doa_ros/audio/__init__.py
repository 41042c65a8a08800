"""Audio input and output: capture devices, audio files and bags.

`inputs` opens a recording (`file` or `bag`) and yields its microphone audio, playback and poses as `events`. `commands`
reads a bag's mute, pin and other commands, and `window` selects an interval. Bags are read with `rosbags`, which needs
no ROS, and are decoded by the same `messages` codecs as in the node. `device` captures through PortAudio, `backlog`
queues live audio for the pipeline, and `writer` writes audio files.

Formats: rosbag2's storage (github.com/ros2/rosbag2), MCAP (mcap.dev), and those of libsndfile.
"""
