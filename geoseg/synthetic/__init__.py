"""Made-up scenes whose truth is known, for the demonstration, tests and benchmarks."""

from geoseg.synthetic.clouds import fractal_clouds, persistent_clouds
from geoseg.synthetic.stream import meander
from geoseg.synthetic.truth import ring_matches, wall_errors

__all__ = ["fractal_clouds", "meander", "persistent_clouds", "ring_matches", "wall_errors"]
