"""The tables as one booktabs document that pdflatex compiles, whatever the names in it."""

import re
import string
import unicodedata

from orchestrator.report.content import Content, Table
from orchestrator.report.wording import printable

PREAMBLE = r"""\documentclass{article}
\usepackage[T1]{fontenc}
\usepackage{lmodern,array,booktabs,longtable}
\usepackage[a4paper,landscape,margin=2cm]{geometry}
\setlength{\parindent}{0pt}\setlength{\parskip}{6pt}\setlength{\tabcolsep}{4pt}\setlength{\LTcapwidth}{\textwidth}
\begin{document}"""
LINE_EM = 78  # the page's width in the tables' font
SAFE = set(string.ascii_letters + string.digits + " .,:;()+=/@!?'")
GREEK = "αβγδεζηθικμνξπρστυφχψω"
SPECIAL = (
    {letter: "\\" + letter for letter in "&%$#{}"}
    | {letter: f"{{{letter}}}" for letter in "[]*-"}  # a row must not start with [ or *, nor -- become a dash
    | {letter: f"$\\{unicodedata.name(letter).split()[-1].lower()}$" for letter in GREEK}
    | {"_": r"\_\allowbreak{}", "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': r"\textquotedbl{}"}
    | {"`": r"\textasciigrave{}", "“": "{``}", "”": "{''}", "\u2019": "'", "\u2013": "--", "\u2014": "---"}
    | {"±": r"$\pm$", "≥": r"$\geq$", "≤": r"$\leq$", "λ": r"$\lambda$", "\n": " ", "ß": r"\ss{}", "ø": r"\o{}"}
    | {"Ø": r"\O{}", "æ": r"\ae{}", "Æ": r"\AE{}", "ł": r"\l{}", "Ł": r"\L{}", "°": r"\textdegree{}"}
)
ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327\u0328", "`'^~=u.\"rHvck", strict=True)
)


def escaped(text: str) -> str:
    return "".join(map(_letter, unicodedata.normalize("NFC", printable(text))))


def _letter(letter: str) -> str:
    if letter in SAFE or letter in SPECIAL:
        return SPECIAL.get(letter, letter)
    base, *marks = list(unicodedata.normalize("NFD", letter))
    if base in string.ascii_letters and len(marks) == 1 and marks[0] in ACCENTS:
        return f"\\{ACCENTS[marks[0]]}{{{base}}}"
    return f"{{[}}U+{ord(letter):04X}{{]}}\\allowbreak{{}}"  # pdflatex has no glyph for it


def latex(content: Content) -> bytes:
    lead, tables = map(escaped, content.lead), map(_longtable, content.readable_tables)
    return "\n\n".join([PREAMBLE, *lead, r"\small", *tables, "\\end{document}\n"]).encode()


def _longtable(table: Table) -> str:
    needed = []
    for title, *cells in zip(*table.lines, strict=True):
        parts = [*re.split(r"\s", title), *(part for cell in cells for part in cell.split("\n"))]
        needed.append(0.55 * min(max(map(len, parts)), 45) + 1)
    squeeze = min(1, max(LINE_EM - len(needed), 20) / sum(needed))
    columns = "".join(rf">{{\raggedright\arraybackslash}}p{{{width * squeeze:.1f}em}}" for width in needed)
    header, *body = (
        " & ".join(r"\newline ".join(map(escaped, cell.split("\n"))) for cell in line) + r" \\" for line in table.lines
    )
    head = rf"\toprule {header} \midrule"
    caption = rf"\caption[]{{\textbf{{{escaped(table.title)}.}} {escaped(table.caption)}}} \\"
    start = [rf"\begin{{longtable}}{{{columns}}}", caption, rf"{head} \endfirsthead", rf"{head} \endhead"]
    return "\n".join([*start, r"\bottomrule \endfoot", *body, r"\end{longtable}"])
