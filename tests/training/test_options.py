from dataclasses import fields

import pytest
from cyclopts import UnknownOptionError

from chromeball.cli import app
from chromeball.training.balls.settings import CropOptions, Crops, ExposureTraining, LoraOptions, TurboTraining
from chromeball.training.instant.settings import InstantOptions, InstantTraining
from chromeball.training.relight.settings import RelightTraining, RelightTrainingOptions


@pytest.mark.parametrize(
    ("keywords", "settings"),
    [
        (CropOptions, Crops),
        (InstantOptions, InstantTraining),
        (LoraOptions, ExposureTraining),
        (LoraOptions, TurboTraining),
        (RelightTrainingOptions, RelightTraining),
    ],
)
def test_the_typed_keywords_are_the_settings(keywords, settings):
    assert keywords.__optional_keys__ == {field.name for field in fields(settings) if field.init}


@pytest.mark.parametrize("option", ["--sample-every=5", "--no-gradient-checkpointing"])
def test_train_instant_refuses_the_options_that_it_would_ignore(option):
    command = ["train", "instant", "panoramas", "-o", "head"]
    app.parse_args([*command, "--steps=5"], exit_on_error=False)
    with pytest.raises(UnknownOptionError):
        app.parse_args([*command, option], exit_on_error=False, print_error=False)
