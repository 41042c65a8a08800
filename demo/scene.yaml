# Three talkers who each begin alone or over the one before, and end up all speaking at once.
array: array.yaml
room:
  size_m: [6.0, 5.0, 3.0]
  rt60_s: 0.3
diffuse_snr_db: 25
talkers:
  ljspeech:
    speech: voices/ljspeech.flac
    azimuth_deg: 30
    start_s: 0.6
  john:
    speech: voices/john.flac
    azimuth_deg: 130
    distance_m: 1.8
    start_s: 3.2
  cori:
    speech: voices/cori.flac
    azimuth_deg: -80
    distance_m: 1.4
    start_s: 5.6
