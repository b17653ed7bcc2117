"""The rings of real records, and whether daily calls give the tracks of one past-only call.

python -m benchmarks.features.ring_tracks DATA
"""

import json

import numpy as np

import geoseg
from benchmarks.datasets import real_stack
from benchmarks.tables import report

# Two cold rings' places at the end of the ACSPO record, model-labelled from its pictures.
LABELLED = {"75°W 32.5°N": (-75, 32.5), "the eastern frame, 36°N": (-68.2, 36.3)}

rows = []
for name in ("gulf_stream_oisst.nc", "gulf_stream_acspo.nc"):
    stack = real_stack(name)
    for past_only in (False, True):
        result = geoseg.segment(stack, past_only=past_only).load()
        found, label = geoseg.gulf_stream(result), name + ", past only" * past_only
        confirmed = found.tracks.query("not provisional")
        brief = (confirmed.lifetime_days <= 2).mean()
        counts = len(confirmed), len(found.tracks) - len(confirmed), confirmed.lifetime_days.median()
        text = "{} confirmed and {} provisional; median life {:g} days".format(*counts)
        rows.append((label, f"{text}; {brief:.0%} last two days or fewer", brief < 0.1))
        if past_only:
            previous, features = None, []
            for step in range(len(stack)):
                today = geoseg.gulf_stream(result.isel(time=[step]), previous=previous)
                previous = json.loads(json.dumps(today.__geo_interface__))
                features += previous["features"]
            same = features == json.loads(json.dumps(found.__geo_interface__))["features"]
            rows.append((label, f"daily calls give {'the same' if same else 'other'} features", same))
        elif "acspo" in name:
            for place, (lon, lat) in LABELLED.items():
                near = confirmed[np.hypot(confirmed.end_lon - lon, confirmed.end_lat - lat) < 0.5]
                lives = [
                    f"{track.first_seen:%d %B} to {track.last_seen:%d %B}, seen in {track.observed_maps} of "
                    f"{track.maps} maps, turning {track.rotation}"
                    for track in near.itertuples()
                ]
                whole = len(near) == 1 and near.lifetime_days.iloc[0] >= 38
                rows.append((f"The cold ring at {place}", "; ".join(lives) or "not found", whole))
report(rows, ["Record", "Result"])
