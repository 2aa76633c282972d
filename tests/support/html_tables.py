"""The tables of a page, as a reader sees them."""

import html
import re


def tables_of(page):
    """By title, then by each row's first cell, then by header."""
    found = {}
    for title, table in re.findall(r'aria-label="([^"]+)">\s*<table>(.*?)</table>', page, re.S):
        headers, *rows = (
            [html.unescape(cell) for cell in re.findall(r"<t[hd]\b[^>]*>(.*?)</t[hd]>", row, re.S)]
            for row in re.findall(r"<tr>(.*?)</tr>", table, re.S)
        )
        found[html.unescape(title)] = {x[0]: dict(zip(headers, x, strict=True)) for x in rows}
    return found
