"""The pages of the site that are generated: the front page, and the API reference."""

import importlib
import inspect
import re
from pathlib import Path

import griffe
from mkdocs.structure.files import File

import paribus

ROOT = Path(__file__).parents[1]


def on_files(files, config):
    readme = (ROOT / "README.md").read_text(encoding="utf-8")

    def relinked(link):
        """The README's links start at the root. Files outside docs/ are copied into the site."""
        if link[1].startswith("docs/"):
            return f"]({link[1].removeprefix('docs/')}"
        if not (source := ROOT / link[1]).is_file():
            return link[0]  # The build reports it as broken.
        name = f"{link[1]}.txt"
        if not files.get_file_from_path(name):
            files.append(File.generated(config, name, abs_src_path=str(source)))
        return f"]({name}"

    front_page = re.sub(r"\]\((?!\w+:)([^)#]+)", relinked, readme)
    files.append(File.generated(config, "index.md", content=front_page))
    files.append(File.generated(config, "reference.md", content=reference()))
    return files


def reference():
    groups = {"Functions": [], "Results": [], "Other classes": [], "Errors and warnings": []}
    for name in paribus.__all__:
        if callable(each := getattr(paribus, name)):
            path = f"{each.__module__}.{each.__qualname__}"
            groups[group_of(each)].append(f"::: {path}\n    options: {{heading_level: 3}}")
    sections = [f"## {title}\n\n" + "\n\n".join(blocks) for title, blocks in groups.items()]
    return "\n\n".join(["# API reference", *sections])


def group_of(each):
    if not inspect.isclass(each):
        return "Functions"
    if issubclass(each, Exception):
        return "Errors and warnings"
    return "Results" if hasattr(each, "to_frame") else "Other classes"


class RuntimeDocstrings(griffe.Extension):
    """Takes a verb's docstring as `help` shows it, with the shared parameters filled in."""

    def on_function_instance(self, *, func, **_):
        if any(str(each.value) == "shared_parameters" for each in func.decorators):
            module = importlib.import_module(func.module.path)
            owner = getattr(module, func.parent.name) if func.parent.is_class else module
            func.docstring.value = inspect.getdoc(getattr(owner, func.name))
