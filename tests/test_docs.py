"""The examples in the README, the docs and the docstrings run, and the links lead somewhere."""

import doctest
import inspect
import os
import re
import shlex
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import zarr
from image_files import write_examples
from PIL import Image
from sklearn.datasets import load_sample_image

import fastclust
from fastclust.cli import main

ROOT = Path(__file__).parents[1]
PAGES = sorted(page.relative_to(ROOT).as_posix() for page in ROOT.glob("docs/**/*.md"))
RECIPES = [page for page in PAGES if page.startswith("docs/recipes/")]
TOPICS = ["README.md", *(page for page in PAGES if page not in RECIPES)]
PUBLIC = {
    name: getattr(module, name)
    for module in (fastclust, fastclust.metrics, fastclust.plot)
    for name in module.__all__
    if not inspect.ismodule(getattr(module, name))
}


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


def blocks(page, languages):
    return re.findall(rf"^```(?:{languages})\n(.*?)^```", read(page), re.DOTALL | re.MULTILINE)


def commands(code):
    """The arguments of each `fastclust` command in a shell script."""
    lines = re.findall(r"^(?:\$ )?fastclust (.*)", code.replace("\\\n", ""), re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]


def script(page):
    return "".join(blocks(page, "sh|console"))


@pytest.fixture
def readers_folder(tmp_path, monkeypatch, rng):
    """Work beside small stand-ins for the files that the examples expect a reader to have."""
    monkeypatch.chdir(tmp_path)
    photo = load_sample_image("china.jpg")[::4, ::4]
    for name in ("photo.jpg", "scene.jpg", "next.jpg"):
        Image.fromarray(photo).save(name)
    write_examples(photo)
    scribbles = np.zeros(photo.shape[:2], np.uint8)
    scribbles[5:8], scribbles[-8:-5] = 1, 2
    for name in ("scribbles.png", "marks.tif"):
        Image.fromarray(scribbles).save(name)
    zarr.save_array("image.zarr", photo)
    table = pd.DataFrame(rng.random((200, 3)), columns=["length", "depth", "mass"])
    for name in ("table.csv", "penguins.csv", "new.csv"):
        table.to_csv(name, index=False)
    np.save("rows.npy", table)
    Path("rows").mkdir()
    table.to_parquet("rows/0.parquet")


@pytest.mark.parametrize("page", [page for page in TOPICS if blocks(page, "python")])
@pytest.mark.usefixtures("readers_folder")
def test_python_examples_run(page, monkeypatch):
    """A page's blocks run in order, each with the names of those above it."""
    plt.switch_backend("agg")
    monkeypatch.setattr(plt, "show", plt.close)
    exec(compile("\n".join(blocks(page, "python")), f"the examples of {page}", "exec"), {})


@pytest.mark.parametrize("page", [page for page in TOPICS if commands(script(page))])
@pytest.mark.usefixtures("readers_folder")
def test_commands_succeed(page):
    for command in commands(script(page)):
        assert main(command) == 0, command


@pytest.mark.parametrize("page", RECIPES)
def test_recipe(page, tmp_path, monkeypatch):
    """Follow a recipe from top to bottom in an empty folder, and run its `<!-- test` comments."""
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    names = {}
    steps = r"^(```python|```sh|<!-- test)\n(.*?)^(?:```|-->)"
    for opening, code in re.findall(steps, read(page), re.DOTALL | re.MULTILINE):
        if opening == "```sh":
            for command in commands(code):
                assert main(command) == 0, command
        else:
            exec(compile(code, f"a step of {page}", "exec"), names)
    plt.close("all")

    for name in re.findall(r"\]\(pictures/([^)]+)\)", read(page)):
        with Image.open(name) as picture:  # the recipe has drawn each picture that it shows
            if os.environ.get("FASTCLUST_REDRAW"):
                if picture.format == "PNG":
                    picture = picture.convert("RGB").quantize(method=Image.Quantize.FASTOCTREE)
                picture.save((ROOT / page).parent / "pictures" / name, optimize=True)


@pytest.mark.parametrize("name", PUBLIC)
def test_docstring_examples_print_what_they_show(name):
    for example in doctest.DocTestFinder().find(PUBLIC[name], globs={}):
        assert doctest.DocTestRunner(verbose=False).run(example).failed == 0


@pytest.mark.parametrize("name", [n for n in PUBLIC if inspect.signature(PUBLIC[n]).parameters])
def test_docstring_lists_the_parameters(name):
    section = inspect.getdoc(PUBLIC[name]).split("Parameters\n----------\n")[1].split("\n\n")[0]
    heads = [line.partition(" :")[0] for line in section.splitlines() if not line.startswith(" ")]
    listed = re.findall(r"\w+", " ".join(heads))
    assert sorted(listed) == sorted(inspect.signature(PUBLIC[name]).parameters)


def undescribed(docstring):
    """The parameters, attributes and return values that have no indented line below them."""
    sections = r"^(?:Parameters|Attributes|Returns)\n-+\n(.*?)(?:\n\n|\Z)"
    entries = "\n".join(re.findall(sections, docstring, re.DOTALL | re.MULTILINE))
    return [head.partition(" :")[0] for head in re.findall(r"^\S.*$(?!\n )", entries, re.MULTILINE)]


@pytest.mark.parametrize("name", PUBLIC)
def test_docstring_describes_what_it_lists(name):
    methods = [member for member in vars(PUBLIC[name]).values() if inspect.isfunction(member)]
    docstrings = [inspect.getdoc(each) or "" for each in (PUBLIC[name], *methods)]
    assert [entry for text in docstrings for entry in undescribed(text)] == []


def test_the_api_reference_lists_every_public_name():
    """To mend a failure, add `::: fastclust.NAME` to a page in docs/api."""
    text = "".join(read(page) for page in PAGES if page.startswith("docs/api/"))
    assert set(PUBLIC) - set(re.findall(r"^::: \S+\.(\w+)$", text, re.MULTILINE)) == set()


def test_the_front_page_lists_every_recipe():
    for page in RECIPES:
        assert page.removeprefix("docs/") in read("docs/index.md")


@pytest.mark.parametrize("page", TOPICS + RECIPES)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", read(page)):
        target = (ROOT / page).parent / path if path else ROOT / page
        assert target.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", read(target).lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]
