"""The tables as Markdown. Users' text stays text."""

import re
from xml.sax.saxutils import escape

from orchestrator.report.content import Content
from orchestrator.report.wording import printable


def markdown(content: Content) -> bytes:
    def plain(text: str) -> str:
        marked = re.sub(r"([\\`*_\[\]|~$#])", r"\\\1", escape(" ".join(printable(text).split())))
        return re.sub(r"^(\d+(?=[.)] ))?([-+.)] )", r"\1\\\2", marked)  # a paragraph must not start a list

    blocks = ["# Results", *map(plain, content.lead)]
    for table in content.readable_tables:
        header, *body = (f"| {' | '.join(map(plain, line))} |" for line in table.lines)
        rule = "|---" * table.shown.shape[1] + "|"
        blocks += [f"## {plain(table.title)}", plain(table.caption), "\n".join([header, rule, *body])]
    return ("\n\n".join(blocks) + "\n").encode()
