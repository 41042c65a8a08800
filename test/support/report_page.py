"""Parse the HTML page of `doa evaluate --report`."""

import base64
from html.parser import HTMLParser


class ReportPage(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.embedded = [], "", {"img": [], "audio": []}
        self.clip_starts_s = []
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        if tag == "audio":
            self.clip_starts_s.append(float(dict(attributes)["data-start"]))
        if source := dict(attributes).get("src"):
            assert source.startswith("data:")
            self.embedded[tag].append(base64.b64decode(source.partition(",")[2]))

    def handle_data(self, data):
        self.text += data
