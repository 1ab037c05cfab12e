"""An identification as text, and as a vehicle file."""

import io
import json
from pathlib import Path

from ruamel.yaml import YAML

from symtrack_ros.files import replacing
from symtrack_ros.identification.fitting import Identification

_MODELS = {"given": "the given file", "trimmed": "that, trimmed", "fitted": "the fit"}


def account(result: Identification) -> list[str]:
    fitted, held_out, ahead = result.seconds
    lines = [f"{'':21}{'given':>10}{'fitted':>11}   standard deviation"]
    for name, unit, prior, value, deviation, kept in result.estimates:
        outcome = f"       kept   {kept}" if kept else f"{value:11.4g}   ± {deviation:.2g} {unit}"
        lines.append(f"{name:21}{prior:10.4g}{outcome}".rstrip())
    lines += [
        f"Fitted to {fitted:g} s. RMS errors of predictions up to {ahead:g} s ahead, "
        f"in another {held_out:g} s:",
        " " * 16 + "".join(f"{key:>14}" for key in result.held_out["fitted"]),
        *(
            f"{_MODELS[model]:16}" + "".join(f"{error:14.3g}" for error in errors.values())
            for model, errors in result.held_out.items()
        ),
    ]
    if trims := [f"{each.name} {each.value:.2f} {each.unit}".strip() for each in result.trims]:
        lines.append(f"Trims of this flight, which the file does not hold: {', '.join(trims)}")
    return lines + result.notes


def write_vehicle(path: Path, result: Identification, log_name: str) -> None:
    """With the account in comments."""
    keys = result.vehicle.model_dump(mode="json", exclude_defaults=True)
    rows = keys.get("inertia", [])
    if rows and not any(x for i, row in enumerate(rows) for j, x in enumerate(row) if i != j):
        keys["inertia"] = [row[i] for i, row in enumerate(rows)]
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.default_flow_style, yaml.representer.sort_base_mapping_type_on_output = None, False
    yaml.dump(keys, text)
    comments = [f"Identified from {json.dumps(log_name)}", *account(result)]
    with replacing(path) as scratch:
        scratch.write_text(text.getvalue() + "\n" + "".join(f"# {x}\n" for x in comments), "utf-8")
