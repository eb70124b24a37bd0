"""Several photos in one pass, and the paths that only a GPU takes by itself."""

import threading

import numpy as np
import pytest
import torch
from PIL import Image

import chromeball
from chromeball.diffusion.memory import Plan
from chromeball.diffusion.painter import Painter
from chromeball.estimators.painted import engine, prompts, setup
from chromeball.models import text
from tests.cuda_graphs import imitate_graphs

PHOTOS = 5


@pytest.fixture
def settings(quick):
    return quick | {"canvas": 64, "steps": 2, "width": 16, "finish": False, "fast": True}


@pytest.fixture
def paint_folder(settings, picture, tmp_path):
    """Each photo's balls. The photos have two shapes."""
    (tmp_path / "in").mkdir()
    for index in range(PHOTOS):
        picture.rotate(70 * index).resize((160, 120 + index % 2 * 40)).save(tmp_path / f"in/{index}.png")

    def paint(**options):
        out = tmp_path / f"out{len(list(tmp_path.iterdir()))}"
        chromeball.estimate_folder(tmp_path / "in", out, "turbo", keep_balls=out / "balls", **settings | options)
        return np.stack([Image.open(path) for path in sorted((out / "balls").iterdir())]).astype(int)

    return paint


@pytest.fixture
def batches(monkeypatch):
    """How many groups of balls each pass had."""
    sizes, latents = [], Painter.latents

    def counting(painter, groups, *others):
        sizes.append(len(groups))
        return latents(painter, groups, *others)

    monkeypatch.setattr(Painter, "latents", counting)
    return sizes


def use_graphs(monkeypatch):
    denoiser, switch = setup.Denoiser, setup.LoraSwitch
    monkeypatch.setattr(setup, "Denoiser", lambda *arguments: denoiser(*arguments[:-1], graphs=True))
    monkeypatch.setattr(setup, "LoraSwitch", lambda *arguments, resident: switch(*arguments, resident=True))
    return imitate_graphs(monkeypatch)


def test_a_batch_equals_solo_runs_and_shrinks_to_fit_the_memory(paint_folder, batches, monkeypatch):
    solo = paint_folder()
    assert np.abs(solo[:3] - solo[3:6]).max() > 4
    for room, expected in {10: [4, 1], 3: [2, 2, 1], 1: [1] * PHOTOS}.items():
        monkeypatch.setattr(setup, "plan_memory", lambda *unused, room=room: Plan(room))
        batches.clear()
        assert np.abs(paint_folder(batch_size=4) - solo).max() <= 1
        assert batches == expected


def test_photos_whose_balls_lie_in_different_places_get_their_own_passes(paint_folder):
    places = {"positions": [(0.3, 0.3), (0.5, 0.5)], "steps": 1}
    assert np.abs(paint_folder(batch_size=4, **places) - paint_folder(**places)).max() <= 1


@pytest.mark.parametrize(("fast", "graphs"), [(True, 3), (False, 2)])
def test_graphs_are_captured_once_for_a_folder_and_change_nothing(paint_folder, monkeypatch, fast, graphs):
    options = {"fast": True, "steps": 3, "refreshes": 2} if fast else {"fast": False}
    eager = paint_folder(**options, batch_size=PHOTOS)
    captured = use_graphs(monkeypatch)
    assert np.abs(paint_folder(**options, batch_size=3) - eager).max() <= 1
    assert len(captured) == graphs


def test_half_precision_agrees_to_rounding(settings, picture, monkeypatch):
    def balls():
        return np.stack(list(chromeball.estimate(picture, "turbo", **settings).balls.values())).astype(int)

    full = balls()
    for module in (setup, prompts, text):
        monkeypatch.setattr(module, "precision", lambda device: torch.float16)
    assert 0 < np.abs(balls() - full).mean() < 1


def test_the_thread_that_paints_does_not_unwrap(paint_folder, monkeypatch):
    threads, unwrap = set(), engine.bracket_evidence

    def noting(*arguments):
        threads.add(threading.current_thread())
        return unwrap(*arguments)

    monkeypatch.setattr(engine, "bracket_evidence", noting)
    paint_folder(steps=1)
    assert threads and threading.current_thread() not in threads
