"""Lays the site out as the repository is, so that one link works in both, and makes the pages that come from code."""

import ast
import re
from contextlib import suppress
from pathlib import Path

import griffe
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[1]
PAGES = ["README.md", "CHANGELOG.md", "saved_models/README.md", "docs/*.md", "docs/*.png", "docs/*.svg"]
# Each of these is shown on a page of its own, in this language.
LISTINGS = {"examples/*.py": "python", "examples/*.c": "c", "LICENSE": "text"}


def _paths(pattern):
    return [each.relative_to(ROOT).as_posix() for each in sorted(ROOT.glob(pattern))]


def _examples():
    lines = ["# Examples", "", "Each is a whole program. Run it from a clone.", ""]
    for path in sorted(ROOT.glob("examples/*.py")):
        summary = ast.get_docstring(ast.parse(path.read_text())).splitlines()[0]
        lines.append(f"- [`{path.name}`]({path.name}): {summary}")
    return "\n".join(lines)


def _signatures():
    """Every public name. Of a class's members, only those that the manual's lists name are public."""
    package = griffe.load("tfgraph", search_paths=[ROOT])
    lists = "".join((ROOT / f"docs/{page}.md").read_text() for page in ("api", "graph-functions"))
    named = set(re.findall(r"[`.](\w+)[(`]", lists))
    lines = ["# Signatures and docstrings", "", "The [API reference](api.md) has these names by topic."]
    for _, alias in sorted(package["api"].members.items(), key=lambda item: item[0].lower()):
        found = alias.final_target
        is_step = found.path.startswith("tfgraph.steps.")
        members = [] if is_step else [name for name in found.members if name in named]
        lines += ["", f"::: {found.path}", "    options:", f"      members: {members or 'false'}"]
    return "\n".join(lines)


def on_files(files, config):
    theme = [each for each in files if each.src_dir != config.docs_dir]
    pages = [
        File(path, str(ROOT), config.site_dir, config.use_directory_urls)
        for pattern in PAGES
        for path in _paths(pattern)
    ]
    made = {"docs/signatures.md": _signatures(), "examples/README.md": _examples()}
    for pattern, language in LISTINGS.items():
        for path in _paths(pattern):
            made[f"{path}.md"] = f"# {path}\n\n````{language}\n{(ROOT / path).read_text()}````"
    return Files([*theme, *pages, *(File.generated(config, path, content=made[path]) for path in made)])


def on_page_markdown(markdown, **_):
    """Leads a link to a listing or a folder to its page."""
    markdown = re.sub(r"\]\(([\w./]*(?:\.py|\.c|LICENSE))\)", r"](\1.md)", markdown)
    return re.sub(r"\]\(((?:\.\./)?(?:examples|saved_models))\)", r"](\1/README.md)", markdown)


class ForReaders(griffe.Extension):
    def on_class(self, *, cls, **_):
        """Shows the value of a field's default in the place of its private name."""
        for each in cls.members["__init__"].parameters if "__init__" in cls.members else ():
            if isinstance(each.default, griffe.ExprName) and each.default.name.isupper():
                # griffe knows no name that a tuple is unpacked into.
                with suppress(KeyError):
                    each.default = cls.modules_collection[each.default.canonical_path].value

    def on_instance(self, *, obj, **_):
        """A docstring ends in its example, which Markdown would take for a quotation."""
        if obj.docstring:
            obj.docstring.value = re.sub(r"(?ms)^>>> .*", r"```pycon\n\g<0>\n```", obj.docstring.value)
