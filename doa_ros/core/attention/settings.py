"""The settings of the attention stage."""

from dataclasses import dataclass

from doa_ros.core.fields import Group, setting


@dataclass(frozen=True)
class AttentionSettings(Group):
    PREFIX = "attention."

    take_s: float = setting(0.14, "Speech that takes a free focus", "s", 0, 10)
    yield_s: float = setting(0.45, "Speech that takes the focus from a talker who has paused", "s", 0, 10)
    pause_s: float = setting(0.5, "Silence after which the talker in focus counts as having paused", "s", 0, 10)
    interrupt_s: float = setting(4.0, "Speech with which a newcomer takes the focus from one who talks on", "s", 0, 600)
    rest_s: float = setting(8.0, "Silence after which the focus is free again", "s", 0, 600)
    monologue_s: float = setting(
        5.0, "A source that has talked on for this long yields to a newcomer after yield_s", "s", 0, 3600
    )
    background_s: float = setting(
        15.0, "A source that has talked on for this long cannot take the focus; 0 for no limit", "s", 0, 3600
    )
    require_person: bool = setting(False, "Only a talker at an entry of ~/people can have the focus")
    people_timeout_s: float = setting(1.0, "Age at which ~/people is stale, and is ignored", "s", 0.1, 600)
