"""``geoseg info``: what a file holds, and what will be done with it."""

from geoseg.cli.options import Bbox, Inputs, MinQuality, Time, Variable


def command(
    inputs: Inputs,
    variable: Variable = None,
    bbox: Bbox = None,
    time: Time = None,
    min_quality: MinQuality = None,
) -> None:
    """Say what was found in each file, and how many pixels each screening rule drops."""
    from geoseg.readers import expand
    from geoseg.readers.report import report

    for number, source in enumerate(expand(inputs)):
        print(end="\n" * bool(number))
        for topic, text in report(source, variable=variable, bbox=bbox, time=time, min_quality=min_quality):
            print(f"{topic:20}{text}")
