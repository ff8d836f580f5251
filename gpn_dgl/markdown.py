"""Markdown tables, which read as well in a terminal."""


def markdown_table(lines: list[dict[str, str]]) -> str:
    """
    >>> print(markdown_table([{"seed": "0", "ECE": "2.5%"}]))
    | seed | ECE  |
    | ---- | ---- |
    | 0    | 2.5% |
    """
    if not any(line.get("") for line in lines):  # a column for remarks, and there are none
        lines = [{title: cell for title, cell in line.items() if title} for line in lines]
    widths = [max(3, len(title), *(len(line[title]) for line in lines)) for title in lines[0]]
    table = [list(lines[0]), ["-" * width for width in widths], *(list(line.values()) for line in lines)]
    return "\n".join(f"| {' | '.join(map(str.ljust, cells, widths))} |" for cells in table)
