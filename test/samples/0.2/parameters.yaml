# Every parameter of 0.2.0.
/doa:
  ros__parameters:
    array:
      channels: [1, 2, 3, 4]
      file: respeaker_usb
      frame_id: mic_array
      front_deg: 0.0
      pitch_deg: 0.0
      playback_channels: [5]
      roll_deg: 0.0
      steering_file: ''
      stream_channels: 6
      upside_down: false
      x: [-0.032, 0.0, 0.032, 0.0]
      y: [0.0, -0.032, 0.0, 0.032]
      yaw_deg: 0.0
      z: []
    attention: {interrupt_s: 4.0, monologue_s: 5.0, pause_s: 0.5, rest_s: 8.0, take_s: 0.14, yield_s: 0.45}
    bin_kmeans: {high_hz: 1700.0, least_reliability: 0.55, low_hz: 300.0, memory_s: 0.25, reach_deg: 10.0, step_deg: 1.0}
    device: ''
    eigen_em: {beta: 50.0, high_hz: 7000.0, iterations: 20, least_reliability: 0.55, low_hz: 300.0, membership: soft, memory_s: 0.25,
      step_deg: 1.0}
    em: {frame_size: 1024, high_hz: 3400.0, iterations: 40, live_iterations: 3, loading: 0.01, low_hz: 300.0, memory_s: 0.25,
      noise_field: spherical, prune_below: 7.0, prune_to: 24, refinements: 1, segment_s: 8.0, smoothing_deg: 1.5, step_deg: 1.0}
    estimator: onset_mixture
    fixed_frame: ''
    guided_mvdr: {dereverberate: true, iterations: 5, memory_s: 3.0, suppression_db: 24.0}
    head:
      array_on: ''
      base: none
      base_speed_deg_s: 30.0
      base_start_deg: 45.0
      base_topic: cmd_vel
      dead_band_deg: 2.0
      enabled: true
      look_distance_m: 1.5
      pan_clockwise: false
      pan_joint: ''
      pan_limits_deg: []
      speed_deg_s: 90.0
      stale_s: 0.5
      tilt_joint: ''
      tilt_limits_deg: []
      tilt_upward: false
      trajectory_topic: head_controller/joint_trajectory
    input: {reliable: false, sample_format: '', sample_rate: 16000}
    music: {block_s: 0.256, high_hz: 7000.0, low_hz: 300.0, memory_s: 0.25, rank: 2, step_deg: 1.0}
    mute_timeout_s: 60.0
    onset_mixture: {memory_s: 0.3, step_deg: 2.0}
    output: {audio_type: std_msgs/msg/Int16MultiArray, slots: 4}
    pan_joint: ''
    period_s: 0.096
    playback: {channels: 1, sample_format: '', sample_rate: 0}
    player: {audio_type: std_msgs/msg/Float32MultiArray, clock: false, file: '', loop: false, playback: '', rate: 1.0, topic: ''}
    prior:
      exclude_deg: []
      exclude_fixed_deg: []
      exclude_places_m: []
      favour_deg: []
      favour_weight: 3.0
    separator: guided_mvdr
    source: auto
    srp_phat: {high_hz: 7000.0, low_hz: 300.0, memory_s: 0.25, step_deg: 1.0}
    tracker: {hold_s: 2.75, memory_s: 30.0}
    vem: {a: 1.0, alpha0: 1.0, approximate_digamma: true, b: 1.0, c0: 1.0, d0: 1.0, frame_size: 1024, high_hz: 3400.0, iterations: 40,
      learn_a: true, learn_alpha0: true, learn_b: true, learn_c0: true, learn_d0: true, live_iterations: 3, loading: 0.01,
      low_hz: 300.0, memory_s: 0.25, newton_steps: 5, noise_field: spherical, prune_below: 7.0, prune_to: 24, refinements: 1,
      segment_s: 8.0, smoothing_deg: 1.5, step_deg: 1.0}
