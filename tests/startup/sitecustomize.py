"""Run by each Python that scripts/test starts. Frequent garbage collections are a fifth of MONAI's import."""

import gc

gc.set_threshold(200_000)
