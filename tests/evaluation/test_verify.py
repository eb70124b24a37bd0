import pytest

import chromeball


def test_a_bad_photo_is_reported_and_the_rest_go_on(photo, quick, caplog):
    (bad := photo.with_name("bad.jpg")).write_text("not a picture")
    report = chromeball.verify([bad, photo], **quick)
    assert "bad.jpg: not a picture" in caplog.text
    assert "REFUSED   1 of the 2 photos" in report.text and "photos: 1;" in report.text
    assert "bad" not in report.text and not report.passed
    with pytest.raises(chromeball.ChromeballError, match="none of the photos"):
        chromeball.verify([bad], **quick)
