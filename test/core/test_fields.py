import pytest

from doa_ros import InputError, Settings


def test_text_is_converted_to_the_type_of_each_setting():
    settings = Settings().with_values({"output.slots": "2", "tracker.hold_s": "1e0", "prior.exclude_deg": "[10, 20]"})
    assert (settings.output.slots, settings.tracker.hold_s, settings.prior.exclude_deg) == (2, 1.0, (10.0, 20.0))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"estimater": "vem"}, "did you mean 'estimator'"),
        ({"tracker.hold": 1}, "did you mean 'tracker.hold_s'"),
        ({"estimator": "gcc"}, "choose from 'onset_mixture'"),
        ({"output.slots": 1.5}, "a whole number"),
        ({"tracker.hold_s": True}, "a number"),
        ({"tracker.hold_s": 0}, "at least 0.25 s"),
        ({"prior.exclude_deg": [10]}, "odd number"),
        ({"prior.exclude_deg": [0, 360]}, "every direction"),
    ],
)
def test_an_invalid_value_raises_an_error_with_its_cause(values, message):
    with pytest.raises(InputError, match=message):
        Settings().with_values(values)
