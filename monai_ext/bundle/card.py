"""A trained bundle's model card and licence, from its metadata."""

import html
import re
from typing import Any

from monai_ext.formats.tables import markdown_table
from monai_ext.system.privacy import with_each_text

_DEMO_WARNING = "**A demo: trained on synthetic pictures alone. Do not use it on real data.**\n\n"
_VESSEL_LIMITS = """\
- It does not tell arteries from veins, and the thinnest vessels are the least certain.
- It returns a mask for any picture, also one that shows no retina. `vessels segment` marks such ones for review."""
_OTHER_LIMITS = "- It returns a result for any picture, also one that shows no retina."

# What Markdown would act on. An underscore inside a word is plain, and list marks count only at a line's start.
_MARKUP = re.compile(r"[\\`*\[\]|#~${}]|(?<![^\W_])_|_(?![^\W_])|^[-+=]|^\d+[.)](?= |$)")


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _as_text(text: str) -> str:
    """Return Markdown that shows just this text, on one line."""
    escaped = html.escape(_one_line(text), quote=False)
    return _MARKUP.sub(lambda found: f"{found[0][:-1]}&#{ord(found[0][-1])};", escaped)


def _set_name(source: dict[str, Any]) -> str:
    return (
        source["set"]
        + ", unlabelled" * source.get("unlabelled", False)
        + (" (through the starting weights)" if source.get("inherited") else "")
    )


def _targets_section(metadata: dict[str, Any]) -> str:
    if "targets" not in metadata:
        return ""
    targets = ", ".join(f"the {target['kind']} {target['name']}" for target in metadata["targets"])
    inputs = "".join(
        f" It takes {each['target']} as an input, in training from {each['name']} (SHA-256 {each['sha256']})."
        for each in metadata["inputs"]
    )
    return f"\nIt predicts {targets}.{inputs}\n"


def _score_rows(metadata: dict[str, Any]) -> list[dict[str, Any]]:
    """Return one row of scores, or with several targets a row for each."""
    scores = {name.removeprefix("val_"): value for name, value in metadata["eval_metrics"].items()}
    if len(names := [target["name"] for target in metadata.get("targets", [])]) < 2:
        return [scores]
    rows: dict[str, dict[str, Any]] = {name: {"target": name} for name in [*names, "all"]}
    for metric, value in scores.items():
        owner = max((name for name in names if metric.startswith(f"{name}_")), key=len, default="all")
        rows[owner][metric.removeprefix(f"{owner}_")] = value
    return list(rows.values())


def model_card(metadata: dict[str, Any]) -> str:
    metadata = with_each_text(metadata, _as_text)
    training = metadata["training"]
    data = [
        {
            "Set": _set_name(source),
            "Trained on": source["train"],
            "Validated on": source["validation"],
            "Credit": source["credit"],
            "Terms": source["terms"],
        }
        for source in metadata["data"]
    ]
    stages = ", ".join(f"{stage['stage']} {stage['steps']:,}" for stage in training["stage_steps"])
    start = "random weights"
    if earlier := training.get("init_from_sha256"):
        start = f"earlier weights (SHA-256 {earlier[:16]}), whose training is not counted here"
    return f"""# Model card: {metadata["name"]}

{_DEMO_WARNING if metadata["demo"] else ""}{metadata["description"]}

## Use

{metadata["intended_use"]}

    vessels segment PHOTOS --output OUT --model BUNDLE
{_targets_section(metadata)}
## Data

{markdown_table(data)}
## Training

| | |
| --- | --- |
| Network | {training["network"]}, {training["parameters"]:,} parameters |
| Started from | {start} |
| Steps | {training["steps"]:,} in batches of {training["batch_size"]} ({stages}) |
| Weights kept | those of step {training["best_step"]:,} |
| Time | {training["seconds"]:,.0f} s on {training["hardware"]}, {training["date"]} |
| Seed | {training["seed"]} |

`configs/train.json` has every setting, and `configs/metadata.json` the library versions.

## Scores on the validation photographs

These photographs were used to choose the weights and, unless the config fixes it, the threshold, so the scores can be
optimistic. `configs/evaluate.json` scores photographs that the model has not seen.

{markdown_table(_score_rows(metadata))}
## Limits

- Accuracy can fall on cameras, diseases and populations unlike those above.
{_OTHER_LIMITS if "targets" in metadata else _VESSEL_LIMITS}
"""


def licence(metadata: dict[str, Any]) -> str:
    sources = with_each_text(metadata["data"], _one_line)
    terms = "".join(f"- {_set_name(source)} ({source['credit']}): {source['terms']}\n" for source in sources)
    return f"""The configs and documents of this bundle are licensed under the Apache License, Version 2.0
(https://www.apache.org/licenses/LICENSE-2.0). They are provided "as is", without warranties or
conditions of any kind.

The weights were trained on the data below. That licence grants no right in the data, and the
data's own terms may limit what the weights can be used for:

{terms}"""
