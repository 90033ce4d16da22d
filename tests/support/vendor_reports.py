"""Reports in the layouts of Vivado, with figures of the tests' own choosing."""

UTILISATION = """\
Utilization Design Information

1. CLB Logic
+----------------+-------+-------+------------+-----------+-------+
|    Site Type   |  Used | Fixed | Prohibited | Available | Util% |
+----------------+-------+-------+------------+-----------+-------+
| CLB LUTs       |  5120 |     0 |          0 |    117120 |  4.37 |
|   LUT as Logic |  4800 |     0 |          0 |    117120 |  4.10 |
| CLB Registers  |  7001 |     0 |          0 |    234240 |  2.99 |
| Block RAM Tile |   2.5 |     0 |          0 |       144 |  1.74 |
| DSPs           |     0 |     0 |          0 |      1248 |  0.00 |
"""

TIMING = """\
| Design Timing Summary
| ---------------------

    WNS(ns)      TNS(ns)  TNS Failing Endpoints      WHS(ns)     WPWS(ns)
    -------      -------  ---------------------      -------     --------
     {setup}        0.000                      0      {hold}        1.833
"""


def write_reports(folder, setup=1.452, hold=0.01):
    folder.mkdir(exist_ok=True)
    (folder / "utilization.rpt").write_text(UTILISATION)
    (folder / "timing.rpt").write_text(TIMING.format(setup=setup, hold=hold))
    return folder
