"""Write the results as a Markdown table and as JSON, with the hardware and the versions."""

import json
import os
import platform
import re
from importlib import metadata
from pathlib import Path

import jax

PACKAGES = "jaxdist jax jaxlib optax numpy scipy scikit-learn numpyro tfp-nightly torch gmmx"
PACKAGES += " pykeops kdepy xarray dask xclim"
COLUMNS = ["Work", "First call", "Warm", "Peak memory", "Floor"]
COLUMNS += ["Peer", "Its first call", "Its warm", "Ratio", "Check"]


def machine():
    # Only Linux has this file, and there `platform.processor` says nothing.
    cpuinfo = "".join(path.read_text() for path in Path("/proc").glob("cpuinfo"))
    names = re.findall(r"model name\s*: (.*)", cpuinfo) or [platform.processor()]
    installed = {found.name.lower(): found.version for found in metadata.distributions()}
    return {
        "device": jax.devices()[0].device_kind,
        "processor": names[0],
        "cores": os.cpu_count(),
        "versions": {"python": platform.python_version()}
        | {name: installed[name] for name in PACKAGES.split() if name in installed},
    }


def figure(value):
    return f"{float(f'{value:.3g}'):,g}"


def duration(seconds):
    return f"{figure(seconds)} s" if seconds >= 1 else f"{figure(seconds * 1e3)} ms"


def table_rows(result):
    memory = "" if result.peak_bytes is None else f"{figure(result.peak_bytes / 1e6)} MB"
    floor = f"{duration(result.floor_seconds)}, {result.floor}" if result.floor else ""
    own = [result.work, *map(duration, result.times), memory, floor]
    check = result.check if result.is_right else f"WRONG: {result.check}"
    peers = [
        [
            row.peer,
            *map(duration, row.times),
            figure(row.ratio)
            + (f" (target {figure(row.target)})" if row.target else "")
            + ("" if row.is_met else " MISSED"),
        ]
        for row in result.comparisons
    ]
    peers += [[name, "", "", f"skipped: {result.why_skipped}"] for name in result.skipped]
    for peer in peers or [[""] * 4]:
        yield [*own, *peer, check]
        own, check = [""] * len(own), ""


def as_json(value):
    if hasattr(value, "_asdict"):
        return {name: as_json(field) for name, field in value._asdict().items()}
    return list(map(as_json, value)) if isinstance(value, list) else value


def write(results, folder):
    """Print and save each result as it arrives, and return an exit status."""

    def show(line):
        print(line, flush=True)
        print(line, file=table, flush=True)

    folder.mkdir(parents=True, exist_ok=True)
    about, done = machine(), []
    with (folder / "results.md").open("w") as table:
        show(f"Device: {about['device']}. Host: {about['cores']} cores of {about['processor']}.")
        show(", ".join(f"{name} {version}" for name, version in about["versions"].items()) + "\n")
        show(f"| {' | '.join(COLUMNS)} |\n{'|---' * len(COLUMNS)}|")
        for result in results:
            for row in table_rows(result):
                show(f"| {' | '.join(row)} |")
            done.append(result)
            record = about | {"results": as_json(done)}
            (folder / "results.json").write_text(json.dumps(record, indent=1))
    print(f"\nThe table and its JSON are in {folder}.")
    return int(not all(r.is_right and all(row.is_met for row in r.comparisons) for r in done))
