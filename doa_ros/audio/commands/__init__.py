"""The commands that a bag holds for a localizer, which every reader of the bag obeys.

`localizer_topics` finds that node's topics, `reader` gives each command its capture time, `steering` decodes
`~/listen` and `~/people` for it, `pins` makes a pin independent of track ids, and `muting` silences the muted audio
for consumers without commands.
"""
