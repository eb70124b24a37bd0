from dataclasses import fields

import pytest

from chromeball.training.balls.settings import CropOptions, Crops, ExposureTraining, LoraOptions, TurboTraining
from chromeball.training.relight.settings import RelightTraining, RelightTrainingOptions


@pytest.mark.parametrize(
    ("keywords", "settings"),
    [
        (CropOptions, Crops),
        (LoraOptions, ExposureTraining),
        (LoraOptions, TurboTraining),
        (RelightTrainingOptions, RelightTraining),
    ],
)
def test_the_typed_keywords_are_the_settings(keywords, settings):
    assert keywords.__optional_keys__ == {field.name for field in fields(settings)}
