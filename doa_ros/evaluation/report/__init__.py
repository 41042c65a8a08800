"""The HTML report of an evaluation.

`trace` collects the data to plot, `plots` draws it, `media` encodes the plots and audio, `activity_table`
lists the events, and `page` embeds them all.
"""
