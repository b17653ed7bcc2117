import csv

import pandas as pd

import geoseg


def test_names_stay_text_and_times_are_utc(tmp_path):
    names = ["=HYPERLINK(1)", " @sum", "-x", 'a,"b"', "one\r=two", "Île"]
    frame = pd.DataFrame({"name": names, "value": -1.25, "time": pd.Timestamp("2024-05-01T02:00+02:00")})
    with geoseg.write(frame, tmp_path / "out.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["name"] for row in rows] == ["'=HYPERLINK(1)", "' @sum", "'-x", *names[3:]]
    assert {(row["value"], row["time"]) for row in rows} == {("-1.25", "2024-05-01T00:00:00Z")}
