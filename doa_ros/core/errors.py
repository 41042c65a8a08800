"""The exception for errors that a user can fix."""


class InputError(ValueError):
    """Bad audio, geometry or settings. The message is one line that names the cause and the fix."""
