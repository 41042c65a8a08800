"""Score tracks and separated voices against the ground truth. docs/evaluation.md defines each metric.

The `truth` is read by `truth_csv` or `bag_tracks`; `array_path` converts true positions to azimuths. `metrics` scores
tracks, and `separation_metrics` the voices of an `excerpt`. `summary` tabulates the results, and `limits` checks them
against thresholds.

Literature: Bernardin and Stiefelhagen, "Evaluating multiple object tracking performance: the CLEAR MOT metrics", 2008;
Schuhmacher, Vo and Vo, "A consistent metric for performance evaluation of multi-object filters" (OSPA), 2008; Vincent,
Gribonval and Févotte, "Performance measurement in blind audio source separation" (BSS Eval), 2006; Taal, Hendriks,
Heusdens and Jensen, "An algorithm for intelligibility prediction of time-frequency weighted noisy speech" (STOI), 2011.
"""
