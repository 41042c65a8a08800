"""Speaker identification: an id per person that does not depend on where the person stands.

`identifier.SpeakerIdentifier` clusters utterances online by the embeddings of an `encoder.SpeakerEncoder`.
`resemblyzer` is the default encoder, `model` installs and loads its weights, and `voices_file` stores named voices.
"""
