# Template: copy it, uncomment what you need, and pass it as params:=FILE.
# Every parameter is listed in docs/parameters.md. None needs tuning.
/**:
  ros__parameters:
    source: auto                    # device, topic, or auto: whichever has audio
    # device: ReSpeaker             # part of the name that `doa devices` shows
    # estimator: onset_mixture
    # separator: guided_mvdr
    # period_s: 0.032               # lower latency and more CPU than the default of 0.096

    # Ego-motion, if the array turns or travels. Set one of these two.
    # fixed_frame: odom             # from TF; it also gives talkers' positions
    # pan_joint: head_pan_joint     # from joint_states

    # array:
    #   file: my_array.yaml         # a preset's name or a file; or give x, y and z here
    #   frame_id: mic_array
    #   yaw_deg: 0.0                # stays 0 where TF describes the mounting

    # input:                        # only for messages that do not state their format
    #   sample_rate: 16000
    #   sample_format: S16LE

    # output:
    #   slots: 4
    #   audio_type: audio_common_msgs/msg/AudioStamped   # for whisper_ros
