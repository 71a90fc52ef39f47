"""Tables as HTML elements."""

from ..escaping import html_text
from .model import Cell, Table


def to_html(table: Table) -> str:
    groups = "".join(
        f'<th colspan="{span}" scope="colgroup" class="group">{html_text(group)}</th>'
        for group, span in table.groups()
    )
    upper = f"<tr>{'<td></td>' * len(table.stub)}{groups}</tr>" if groups else ""
    stub = "".join(f'<th scope="col" class="label">{html_text(name)}</th>' for name in table.stub)
    names = "".join(f'<th scope="col">{html_text(column.name)}</th>' for column in table.columns)
    body = "\n".join(
        "<tr>"
        + "".join(f'<th scope="row" class="label">{html_text(label)}</th>' for label in labels)
        + "".join(map(_cell, row.cells))
        + "</tr>"
        for labels, row in zip(table.sparse_labels(), table.rows, strict=True)
    )
    caption = table.caption + (" Bold marks the best." if table.has_best else "")
    below = "".join(f'<p class="note">{html_text(text)}</p>' for text in (caption, *table.notes) if text)
    return (
        f'<h3>{html_text(table.title)}</h3>\n<div class="scroll" tabindex="0"><table>\n'
        f"<thead>{upper}<tr>{stub}{names}</tr></thead>\n<tbody>\n{body}\n</tbody></table></div>\n{below}"
    )


def _cell(cell: Cell) -> str:
    value = f"<strong>{cell.value}</strong>" if cell.best else cell.value
    return f"<td>{value} <small>{cell.spread}</small></td>" if cell.spread else f"<td>{value}</td>"
