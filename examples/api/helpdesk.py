"""Tickets from a paged HTTP API."""

import json
import os
from urllib.parse import urlencode
from urllib.request import urlopen


def tickets(watermark):
    """`watermark` is the greatest `updated_at` loaded so far, as the API wrote it, or None on the first run."""
    base = os.environ.get("HELPDESK_URL", "http://127.0.0.1:8765")
    # From the watermark on, not after it: another ticket may share its time. The key keeps repeats out.
    query = {"since": watermark} if watermark else {}
    while True:
        with urlopen(f"{base}/tickets?{urlencode(query)}", timeout=30) as response:
            page = json.load(response)
        yield page["tickets"]
        if page["next"] is None:
            return
        query["after"] = page["next"]
