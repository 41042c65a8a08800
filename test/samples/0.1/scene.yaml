array: array.yaml
room: {size_m: [6, 5, 3], rt60_s: 0, array_m: [3, 2.5, 1]}
yaw_deg: {1: 0, 1.5: 20}
diffuse_snr_db: 25
sensor_snr_db: 45
duration_s: 2
sample_rate: 16000
seed: 3
talkers:
  anna:
    speech: ../../../demo/voices/ljspeech.flac
    azimuth_deg: {0: 30, 2: 60}
    elevation_deg: 10
    start_s: 0.2
  ben:
    speech: {0.5: ../../../demo/voices/john.flac}
    azimuth_deg: -60
    distance_m: 1.2
    level_db: -3
    end_s: 1.8
noises:
  fan: {azimuth_deg: 170, level_db: -15, start_s: 0.5}
