"""Random arrays, rooms and sources, rendered in batches by torch on its default device.

`scenes.simulate_scenes` is the entry point. Each kind of input on which the detector fails belongs here as a draw.
"""
