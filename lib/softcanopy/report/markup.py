"""HTML builders that escape every string that is not already `Html`."""

import html
import math
from collections.abc import Iterable, Sequence

VISIBLE_ROWS = 18


class Html(str):
    """Markup that can be embedded without escaping."""


def join_html(parts: Iterable[str], separator: str = "") -> Html:
    return Html(separator.join(p if isinstance(p, Html) else html.escape(p) for p in parts))


def render_tag(name: str, *content: str, css_class: str = "", **attributes: str) -> Html:
    """Render an element; underscores in attribute names become hyphens."""
    all_attributes = {"class": css_class} | {
        key.replace("_", "-"): value for key, value in attributes.items()
    }
    attribute_text = "".join(
        f' {key}="{html.escape(value)}"' for key, value in all_attributes.items() if value
    )
    return Html(f"<{name}{attribute_text}>{join_html(content)}</{name}>")


def render_section(title: str, *content: str) -> Html:
    return render_tag("section", render_tag("h2", title), *content) if any(content) else Html()


def render_figure(title: str, svg: Html, caption: str) -> Html:
    return render_tag("figure", render_tag("h3", title), svg, render_tag("figcaption", caption))


def render_columns(*parts: Html) -> Html:
    return render_tag("div", *parts, css_class="columns") if any(parts) else Html()


def render_note(*text: str) -> Html:
    return render_tag("p", *text, css_class="note")


def render_table(
    title: str, header: Sequence[str], rows: Iterable[Sequence[str]], css_class: str = ""
) -> Html:
    """Render a table in a scrolling container. A cell may be a complete <td> element."""
    body = [render_tag("tr", *map(_render_cell, row)) for row in rows]
    if not body:
        return Html()
    head = render_tag(
        "thead", render_tag("tr", *(render_tag("th", name, scope="col") for name in header))
    )
    table = render_tag("table", head, render_tag("tbody", *body), css_class=css_class)
    container = render_tag(
        "div", table, css_class="scroll", tabindex="0", role="region", aria_label=title
    )
    hint = render_tag("small", " scroll for more") if len(body) > VISIBLE_ROWS else ""
    return render_tag("div", render_tag("h3", title, hint), container)


def _render_cell(content: str) -> Html:
    is_cell = isinstance(content, Html) and content.startswith("<td")
    return Html(content) if is_cell else render_tag("td", content)


def truncate_label(text: str, max_length: int = 60) -> str:
    """Return one printable line, truncated in the middle because names often share a prefix."""
    if len(text) > max_length:
        text = f"{text[: max_length // 2]}…{text[len(text) - (max_length - 1) // 2 :]}"
    return "".join(character if character.isprintable() else " " for character in text)


def format_number(value: float, spread: float = 0.0) -> str:
    """Format `value` to three significant digits of `spread`, or of `value` if `spread` is 0."""
    if not value and not spread:
        return "0"
    decimals = 2 - math.floor(math.log10(3 * spread or abs(value)))
    if decimals > 7 or abs(value) >= 1e12:
        return f"{value:.4g}"
    return f"{value:z,.{max(decimals, 0)}f}"


def format_percent(share: float) -> str:
    return "<0.1%" if 0 < share < 0.001 else f"{share:.1%}" if 0 < share < 0.1 else f"{share:.0%}"
