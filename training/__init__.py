"""Trains the detector's network on simulated scenes. It needs torch, and is not installed. See docs/detector.md."""
