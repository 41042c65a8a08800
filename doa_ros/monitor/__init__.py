"""The live page and its server, without ROS. `ros.monitor` connects them to the localizer's topics.

`readers` converts messages to JSON values, `state` keeps the last minute of them, `server` serves that state and the
files in `static/`, and `access` decides who may request them.
"""
