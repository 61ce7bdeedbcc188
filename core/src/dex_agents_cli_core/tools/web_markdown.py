"""HTML to Markdown. As a program, it reads a line with the URL and then the page."""

import re
import sys
from contextlib import suppress
from typing import Any
from urllib.parse import urljoin

from bs4 import BeautifulSoup
from markdownify import MarkdownConverter
from selectolax.lexbor import LexborHTMLParser, LexborNode

DEEPEST = 512
# Well past what the model gets, so that converting stops early on a huge page.
ENOUGH_CHARACTERS = 150_000
MOST_CHARACTERS = 2_000_000
MOST_FILLED_CELLS = 20_000
CLUTTER = (
    "script, style, template, svg, canvas, iframe, object, select, nav, dialog:not([open]), "
    "body > footer, [hidden]:not([hidden=until-found]), [aria-hidden=true], [role=navigation], "
    "[role=banner], [role=contentinfo], [role=search], "
    "[style*='display:none'], [style*='display: none']"
)


class TooDeep(ValueError):
    pass


class _Converter(MarkdownConverter):
    def convert_li(self, el: Any, text: str, parent_tags: Any) -> str:
        """The library counts all earlier items for each one, which is quadratic."""
        bullet = "- "
        if el.parent.name == "ol":
            start = el.parent.get("start", "")
            number = int(start) if re.fullmatch(r"[0-9]{1,9}", start) else 1
            el.parent["start"] = str(number + 1)
            bullet = f"{number}. "
        item = re.sub(r"\n(?=.)", "\n" + " " * len(bullet), text.strip())
        return f"{bullet}{item}\n" if item else ""

    def convert_summary(self, el: Any, text: str, parent_tags: Any) -> str:
        return f"\n\n{text.strip()}\n\n"

    def convert_td(self, el: Any, text: str, parent_tags: Any) -> str:
        cell = text.strip().replace("\n", " ").replace("|", "\\|")
        return f" {cell}" + " |" * _span(el.get("colspan"))

    convert_th = convert_td


def _span(attribute: str | None) -> int:
    return max(int(attribute), 1) if attribute and re.fullmatch("[0-9]{1,3}", attribute) else 1


def _fill_under_tall_cells(page: Any) -> None:
    """Markdown has no rowspan, so the rows below get an empty cell that keeps their columns."""
    room = MOST_FILLED_CELLS
    groups = {id(cell.parent.parent): cell.parent.parent for cell in page.find_all(rowspan=True)}
    for group in filter(None, groups.values()):
        covered: dict[int, set[int]] = {}
        for number, row in enumerate(group.find_all("tr", recursive=False)):
            column = 0
            for cell in row.find_all(("td", "th"), recursive=False):
                while column in covered.get(number, ()):
                    cell.insert_before(page.new_tag("td"))
                    column += 1
                width, below = _span(cell.get("colspan")), _span(cell.get("rowspan")) - 1
                if (room := room - width * below) < 0:
                    return
                for later in range(number + 1, number + 1 + below):
                    covered.setdefault(later, set()).update(range(column, column + width))
                column += width


def to_markdown(html: str, url: str) -> str:
    page = LexborHTMLParser(html)
    title = page.css_first("head > title")
    heading = f"Title: {' '.join(title.text().split())}\n\n" if title else ""
    if base := page.css_first("base[href]"):
        url = _absolute(url, base.attributes["href"]) or url
    if (body := page.body) is None:
        return heading.strip()
    for node in reversed(body.css(CLUTTER)):
        # Pages hide their whole content until a script has run, or while a dialog is open.
        if node.tag != "body" and not node.css_first("main"):
            node.decompose()
    mains = body.css("main, [role=main]")
    content = mains[0] if len(mains) == 1 and mains[0].text(strip=True) else body
    is_cut = _prepare(content, url)
    for line in reversed(content.css("pre div")):
        # The converter would strip a block's indentation, and set blank lines around it.
        if not line.text().endswith("\n"):
            line.insert_child("\n")
        line.unwrap()
    converter = _Converter(
        heading_style="ATX",
        escape_underscores=False,
        escape_asterisks=False,
        table_infer_header=True,
        sup_symbol="<sup>",
        sub_symbol="<sub>",
        code_language_callback=_language,
    )
    soup = BeautifulSoup(content.html or "", "html.parser")
    _fill_under_tall_cells(soup)
    text = converter.convert_soup(soup) + "\n[The page goes on.]" * is_cut
    return (heading + text).strip()[:MOST_CHARACTERS]


def _prepare(root: LexborNode, url: str) -> bool:
    """Make links absolute, and drop what lies past the limit. True if that was anything."""
    pending, characters = [(root, 0)], 0
    while pending and characters <= ENOUGH_CHARACTERS:
        node, depth = pending.pop()
        if depth > DEEPEST:
            raise TooDeep(f"its elements nest more than {DEEPEST} deep")
        if node.is_text_node:
            characters += len(" ".join((node.text_content or "").split()))
        elif node.is_element_node:
            for name in node.attributes.keys() & {"href", "src", "poster"}:
                node.attrs[name] = link = _absolute(url, node.attributes[name])
                characters += len(link) if node.tag == "img" else 0
            children = list(node.iter(include_text=True))
            pending += [(child, depth + 1) for child in reversed(children)]
    for node, _ in pending:
        node.decompose()
    return bool(pending)


def _absolute(base: str, link: str | None) -> str:
    with suppress(ValueError):
        joined = urljoin(base, (link or "").strip())
        if link and not joined.lower().startswith(("data:", "javascript:", "blob:")):
            return joined.replace(" ", "%20").replace("(", "%28").replace(")", "%29")
    return ""


def _language(pre: Any) -> str:
    classes = [name for tag in (pre, pre.code) if tag for name in tag.get_attribute_list("class")]
    found = re.search(r"\blang(?:uage)?-([\w+#]+)", " ".join(filter(None, classes)))
    return found[1] if found else ""


def main() -> None:
    sys.setrecursionlimit(DEEPEST * 8)
    url, _, html = sys.stdin.buffer.read().decode().partition("\n")
    try:
        sys.stdout.buffer.write(to_markdown(html, url).encode())
    except TooDeep as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
