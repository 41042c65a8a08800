"""The nodes' publishers, and the construction of their messages."""
