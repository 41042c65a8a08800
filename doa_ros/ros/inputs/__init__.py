"""What the localizer subscribes to or captures."""
