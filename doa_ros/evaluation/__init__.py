"""Simulate recordings with ground truth, score the pipeline on them, and report the results.

`simulation` renders scenes. `trial` collects the frames (`frame`) of one run (`runs`), compares them with the ground
truth (`scoring`), and plots them (`report`). `sidecar_files` names the files that accompany a recording.
"""
