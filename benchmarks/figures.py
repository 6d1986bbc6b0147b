"""A run's outputs with a wrong figure, beside the frozen model's with and without the checks.

python benchmarks/figures.py RUN
"""

import sys
from pathlib import Path

import numpy as np

from keepup.run import models
from keepup.run.folder import Run
from trainer.text.checks import figure_errors

run = Run(Path(sys.argv[1]), {}, must_exist=True)
# Only where the source has digits, so that the bare model need not translate everything again.
rows = [row for row in run.results.outputs() if any(map(str.isdigit, row["source"]))]
bare = models.placed(models.run_model(run, 0), run.settings).translate([r["source"] for r in rows])
print(f"{len(rows)} sources with a figure")
for name, outputs in {
    "adapted": [row["output"] for row in rows],
    "frozen": [row["baseline"] for row in rows],
    "frozen, unchecked": bare,
}.items():
    both = zip(rows, outputs, strict=True)
    added, missing = np.sum([figure_errors(r["source"], r["target"], o) for r, o in both], 0)
    print(f"{name}: a figure added in {added}, and missing in {missing}")
