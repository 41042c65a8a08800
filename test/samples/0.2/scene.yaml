array: array.yaml
room: {size_m: [7, 6, 3], rt60_s: 0, array_m: [3, 2.5, 1]}
x_m: {0.5: 0, 3: 1.5}
y_m: {2: 0, 3: -0.1}
gains_db: [0, 1, -1, 0]
gain_error_db: 0.5
position_error_m: 0.0001
duration_s: 3.2
seed: 3
talkers:
  anna: {speech: ../../../demo/voices/ljspeech.flac, azimuth_deg: 60, distance_m: 1.5, start_s: 0.2}
noises:
  fan: {sound: fan, azimuth_deg: -120, level_db: -20, start_s: 1.5}
loudspeaker: {speech: ../../../demo/voices/john.flac, start_s: 2.9, drive: 0.5, delay_s: 0.02, drift_ppm: 20, looped_back: true}
