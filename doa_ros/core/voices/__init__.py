"""From tracks and microphone audio to the published audio.

An update is one 32 ms block of 512 samples, indexed from the input's start. A voice is a segment of one talker's
separated audio. A talker is listed while the tracker reports it.

`stage.VoiceStage` is the pipeline stage. For each batch of updates it runs, in this order:

1. `driver`: runs the separator while a talker is listed, and stores the input in a `history`.
2. `streams`: synthesises stamped audio per talker from the separated spectra.
3. `focus` and `utterances`: segment that audio for a speech recogniser.

Steps 2 and 3 recover speech from before a talker's detection by separating the history with the current filters.

`sound_events` runs a second VoiceStage on the sounds. `slots` and `barge_in` need only the tracks. They decide which
output carries which talker, and who interrupts the robot.
"""
