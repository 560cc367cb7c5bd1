"""A small help desk API to try the example on. It serves tickets.json, which it reads for each request."""

import json
from datetime import datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

PAGE = 2


class Tickets(BaseHTTPRequestHandler):
    def do_GET(self):
        query = dict(parse_qsl(urlsplit(self.path).query))
        since = datetime.fromisoformat(query.get("since", "1970-01-01T00:00:00Z"))
        tickets = json.loads(Path(__file__).with_name("tickets.json").read_text())
        found = [
            ticket
            for ticket in sorted(tickets, key=lambda ticket: ticket["id"])
            if ticket["id"] > int(query.get("after", 0)) and datetime.fromisoformat(ticket["updated_at"]) >= since
        ]
        page = {"tickets": found[:PAGE], "next": found[PAGE - 1]["id"] if len(found) > PAGE else None}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(page).encode())


if __name__ == "__main__":
    HTTPServer(("127.0.0.1", 8765), Tickets).serve_forever()
