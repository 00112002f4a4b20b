"""Serving the console's pages and files."""

import html
import json
import re

from racksense.console import PAGES
from tests.api.tokens import READER, TOKENS


def test_pages_and_files_take_a_token(serving):
    with serving(api={"token": TOKENS}) as (client, _):
        pages = [*(page.path for page in PAGES), "/incidents/rs-1", "/explore/gpu/n01%2F0"]
        files = [*(f"/static/pages/{page.module}.js" for page in PAGES), "/static/plotly.js"]
        files += re.findall(r'"(/static/[^"]+)"', client.get("/", headers=READER).text)
        for path in (*pages, *files):
            assert (client.get(path).status_code, client.get(path, headers=READER).status_code) == (
                401,
                200,
            ), path
        assert (
            "script-src 'self';" in client.get("/fabric", headers=READER).headers["Content-Security-Policy"]
        )


def test_only_its_own_files_are_served_and_only_when_they_have_changed(serving):
    with serving() as (client, _):
        first = client.get("/static/shell/dom.js")
        assert first.headers["Content-Type"].startswith("text/javascript")
        assert client.get("/static/shell/dom.js", headers={"Accept-Encoding": "identity"}).text == first.text
        assert (
            client.get("/static/shell/dom.js", headers={"If-None-Match": first.headers["ETag"]}).status_code
            == 304
        )
        for path in ("/static/%2e%2e/files.py", "/static/index.html", "/static/shell", "/nowhere"):
            assert client.get(path).status_code == 404, path


def test_the_page_has_the_label_and_unit_of_each_metric(serving):
    with serving() as (client, _):
        (content,) = re.findall(r'<meta name="metrics" content="([^"]*)">', client.get("/explore").text)
    metrics = json.loads(html.unescape(content))
    assert metrics["memory_percent"] == {
        "label": "Memory in use",
        "unit": "%",
        "device": "gpu",
        "hasMean": True,
    }
    assert metrics["network_sent_megabits"]["unit"] == "Mb/s"
