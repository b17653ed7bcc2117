"""A daily series with all outputs, on one core, beside GDAL's `fillnodata` of each scene alone.

python -m benchmarks.series_speed
"""

import sys

from benchmarks.reporting import cloudy, cores, gdal, seconds
from benchmarks.tables import Table

if __name__ == "__main__":
    table, costs = Table("Series", "GDAL, ns a pixel", "geoseg", "Over GDAL"), {}
    for side, days in ((256, 30), (256, 120), (512, 30), (1024, 20), (2048, 15)):
        stack = cloudy(side, days)
        with cores(1):
            peer, ours = (
                seconds(job, runs=2) / stack.size * 1e9 for job in (gdal(stack), stack.geoseg.segment)
            )
        costs[side, days] = ours
        table.row(
            f"{days} days of {side}²", f"{peer:.0f}", f"{ours:.0f}", f"{ours / peer:.2f}", met=ours <= peer
        )
    # The days near a record's ends have shorter windows, and weigh more in a short record.
    growth = costs[256, 120] / costs[256, 30]
    Table("Check", "Measured").row("Cost a scene, 120 days over 30", f"{growth:.2f}", met=growth <= 1.25)
    sys.exit(Table.missed)
