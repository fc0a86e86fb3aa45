"""Print pip constraints that hold each requirement in pyproject.toml to its lowest version."""

import re
import tomllib
from pathlib import Path

_FLOOR = re.compile(r"([\w.-]+)[^;]*?>=\s*([\w.]+)")


def lowest_versions(project: dict) -> list[str]:
    lists = [project["dependencies"], *project["optional-dependencies"].values()]
    floors = (_FLOOR.match(requirement) for listed in lists for requirement in listed)
    return sorted({f"{floor[1]}=={floor[2]}" for floor in floors if floor})


if __name__ == "__main__":
    text = (Path(__file__).parent.parent / "pyproject.toml").read_text()
    print(*lowest_versions(tomllib.loads(text)["project"]), sep="\n")
