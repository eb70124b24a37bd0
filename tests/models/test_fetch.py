"""Downloads and their failures, with the hub's real client against a hub of our own."""

import re
import shutil

import pytest
from huggingface_hub import constants

import chromeball
from chromeball import ChromeballError
from chromeball.models import table
from chromeball.models.fetch import fetch
from tests.loopback_hub import serving


@pytest.fixture
def hub(tiny_hub, tmp_path, monkeypatch):
    with serving(tiny_hub, tmp_path / "cache", monkeypatch) as state:
        yield state


def test_every_checkpoint_is_pinned():
    checkpoints = [each for each in vars(table).values() if isinstance(each, table.Checkpoint)]
    assert all(re.fullmatch("[0-9a-f]{40}", each.revision) for each in [*checkpoints, *table.IC_LIGHT.values()])


def test_the_tables_files_are_announced_once_enough_and_fetched_once(hub, quick, picture, caplog):
    caplog.set_level("INFO", "chromeball")
    settings = quick | {"finish": False, "steps": 1}
    probes = [chromeball.estimate(picture, "turbo", **settings | {"models": None}) for _ in range(2)]
    assert (probes[0].radiance == chromeball.estimate(picture, "turbo", **settings).radiance).all()
    assert len(hub.downloads) == len(set(hub.downloads))
    (announcement,) = [message for message in caplog.messages if message.startswith("downloading")]
    size = sum(path.stat().st_size for path in hub.cache.glob("*/blobs/*"))
    assert f"{size / 1e6:,.0f} MB" in announcement
    assert all("/".join(path.split("/")[1:3]) in announcement for path in hub.downloads)


def test_the_finish_steps_model_is_announced_with_the_painters(tiny_hub, picture, tmp_path, monkeypatch, caplog):
    caplog.set_level("INFO", "chromeball")
    folder = shutil.copytree(tiny_hub, tmp_path / "served", ignore=shutil.ignore_patterns("facebook"))
    (folder / table.DINOV2.repo).mkdir(parents=True)
    for name in table.DINOV2.files:
        (folder / table.DINOV2.repo / name).write_text("only its download matters here")
    with serving(folder, tmp_path / "cache", monkeypatch), pytest.raises(ChromeballError, match="damaged"):
        chromeball.estimate(picture, "turbo", device="cpu")
    (announcement,) = [message for message in caplog.messages if message.startswith("downloading")]
    assert table.DINOV2.repo in announcement and table.SDXL.repo in announcement


@pytest.mark.parametrize(
    ("refusal", "message"),
    [
        ((401, "GatedRepo"), "gated; accept its licence .* `hf auth login`"),
        ((403, "GatedRepo"), "gated; accept its licence"),
        ((404, "RevisionNotFound"), f"no longer has revision {table.DEPTH.revision}; upgrade chromeball"),
        ((401, "RepoNotFound"), "no such model"),
        ((404, "EntryNotFound"), "no such file"),
        ((403, ""), "refused access"),
        ((429, ""), "status 429; run again later"),
        ((503, ""), "status 503"),
    ],
)
def test_a_refusal_is_named_once_and_nothing_is_downloaded(hub, caplog, refusal, message):
    hub.refusals[table.DEPTH.repo] = refusal
    with pytest.raises(ChromeballError, match=message) as caught:
        fetch([table.SDXL_VAE, table.DEPTH], None)
    assert "connection" not in str(caught.value) and "--models DIR" in str(caught.value)
    assert (hub.downloads, caplog.messages) == ([], [])


def test_a_users_own_model_that_is_not_there_is_their_name_to_check(hub):
    hub.refusals["someone/typo"] = (401, "RepoNotFound")
    for name in ("someone/typo", "some one/no!id"):
        with pytest.raises(ChromeballError, match=r"is no folder here.*check its name"):
            fetch([table.SDXL.or_else(name)], None)


def test_offline_mode_is_named_and_a_full_cache_serves_in_it(hub, monkeypatch):
    folders = fetch([table.SDXL_VAE], None)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert fetch([table.SDXL_VAE], None) == folders
    with pytest.raises(ChromeballError, match="offline mode is on; unset HF_HUB_OFFLINE"):
        fetch([table.DEPTH], None)


def test_a_cache_that_cannot_be_written_is_named(hub):
    hub.cache.write_text("a file where the folder should be")
    with pytest.raises(ChromeballError, match=r"cache .* cannot be written.*HF_HOME"):
        fetch([table.DEPTH], None)


def test_no_connection_ends_with_one_line(hub, run, photo, caplog):
    hub.stop()
    status, output, messages = run("estimate", photo, "--method", "turbo", "--device", "cpu")
    assert (status, output) == (1, "")
    assert re.search(r"refused; check the connection.*--models DIR$", messages.splitlines()[-1])
    assert caplog.text.count("refused") == 1 and not list(photo.parent.glob("*.exr"))
