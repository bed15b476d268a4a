"""Writes a file of results whose import raises one confirmed regression."""

from datetime import UTC, datetime, timedelta


def slowed_results(folder, benchmark="copy"):
    """The benchmark takes 1 ms for nine days, and then 2 ms for three."""
    today, path = datetime.now(UTC), folder / f"{benchmark}.csv"
    rows = (
        f"{benchmark},{1 if days > 3 else 2},ms,"
        f"{today - timedelta(days):%Y-%m-%dT%H:%M},H200,{days:02}abcde"
        for days in range(12, 0, -1)
    )
    path.write_text("\n".join(["name,value,unit,date,device,commit", *rows]))
    return path
