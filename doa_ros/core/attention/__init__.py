"""From the tracker's lists to the talker in focus.

`stage.AttentionStage` is the pipeline stage. For each 32 ms block it runs, in this order:

1. `listening`: adds a track for each commanded direction.
2. `levels`: measures each source's level, and the `background`'s.
3. `call_anchor`: holds a caller in place while babble competes for their track.
4. `people`: matches talkers to the people whom a camera or a lidar sees.
5. `selection`: selects the focus, from each talker's `turns` or from a `pin`.
"""
