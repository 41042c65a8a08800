"""The default estimator for a whole recording of still talkers. `localizer` is the entry point."""
