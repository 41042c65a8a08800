"""The localizer's flight recorder: `buffer` holds the last seconds, `service` saves them, `writer` makes the bag."""
