"""Capture from a sound card, with recovery from disconnection and stalls."""
