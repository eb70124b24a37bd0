"""Who is let in. The application runs in this process, so other addresses and names are only headers."""

import asyncio

import httpx
import pytest
from fastapi import FastAPI, Request

from chromeball import ChromeballError
from chromeball.service.guard import Access, Guard
from chromeball.service.limits import Limits
from chromeball.service.server import access_for

TOKEN = "a-long-enough-secret"


def client_of(access=None, gate=None, **limits):
    app = FastAPI()
    app.add_middleware(Guard, access=access or Access(), limits=Limits(**limits))

    @app.api_route("/", methods=["GET", "POST"])
    async def count(request: Request):
        size = len(await request.body())
        if gate:
            await gate.wait()
        return size

    return httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://127.0.0.1:8000")


def status(method="POST", headers=None, content=b"", **options):
    return asyncio.run(client_of(**options).request(method, "/", headers=headers, content=content)).status_code


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ({}, 200),
        ({"Host": "localhost:8000", "Origin": "http://localhost:8000", "Sec-Fetch-Site": "same-origin"}, 200),
        ({"Host": "[::1]"}, 200),
        ({"Host": "elsewhere.invalid:8000", "Origin": "http://elsewhere.invalid:8000"}, 400),
        ({"Host": "127.0.0.1.elsewhere.invalid"}, 400),
        ({"Host": "localhost:8000@elsewhere.invalid"}, 400),
        ({"Origin": "https://elsewhere.invalid"}, 403),
        ({"Origin": "http://127.0.0.1:8001"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "iframe"}, 403),
    ],
)
def test_other_sites_and_host_names_are_refused(headers, expected):
    assert status("POST", headers) == status("GET", headers) == expected


def test_another_site_may_link_to_a_page_but_not_submit_a_form():
    navigation = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
    assert (status("GET", navigation), status("POST", navigation)) == (200, 403)


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.7"])
def test_any_other_address_needs_a_token(host):
    with pytest.raises(ChromeballError, match="needs a token"):
        access_for(host, None)
    with pytest.raises(ChromeballError, match="at least 16"):
        access_for(host, "")
    sent = {None: 401, TOKEN: 401, f"Bearer {TOKEN}x": 401, "Bearer é".encode(): 401, f"Bearer {TOKEN}": 200}
    for authorization, expected in sent.items():
        headers = {"Host": "render.invalid"} | ({"Authorization": authorization} if authorization else {})
        assert status(headers=headers, access=access_for(host, TOKEN)) == expected


def test_a_large_upload_is_refused_before_it_is_read():
    sent = []

    async def chunks():
        for _ in range(100):
            sent.append(1)
            yield bytes(400)

    assert status(headers={"Content-Length": "40000"}, content=chunks(), max_upload_mb=0.001) == 413 and not sent
    assert status(content=chunks(), max_upload_mb=0.001) == 413 and len(sent) == 3
    assert status(content=bytes(1000), max_upload_mb=0.001) == 200


def test_a_stalled_upload_gives_up_its_place():
    async def stalled():
        yield b"a"
        await asyncio.sleep(5)

    assert status(content=stalled(), idle_seconds=0.01) == 408


def test_a_full_queue_refuses_at_once_and_recovers():
    async def crowd():
        gate = asyncio.Event()
        client = client_of(gate=gate, max_queue=2)
        requests = [asyncio.create_task(client.post("/")) for _ in range(3)]
        refused = await next(asyncio.as_completed(requests, timeout=5))
        assert refused.status_code == 503 and refused.headers["Retry-After"] == "1"
        gate.set()
        assert sorted(each.status_code for each in await asyncio.gather(*requests)) == [200, 200, 503]
        assert (await client.post("/")).status_code == 200

    asyncio.run(crowd())
