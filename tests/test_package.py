import subprocess
import sys


def test_synthetic_data_needs_only_import_geoseg_which_loads_no_numerics():
    code = "import sys, geoseg; assert 'numpy' not in sys.modules; "
    code += "print(geoseg.synthetic.meander((8, 8), 1).sst.shape)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "(1, 8, 8)"
