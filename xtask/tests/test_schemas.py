"""Keeps the editors' schemas in step with the loader, the samples and the docs."""

import json
import re
import tomllib
from pathlib import Path

import pytest
from jsonschema import Draft7Validator

ROOT = Path(__file__).resolve().parents[2]
SCHEMAS = {
    kind: json.loads((ROOT / f"schemas/{kind}.schema.json").read_text())
    for kind in ("manifest", "suite", "known")
}
# Calls that take one key, and those that take a list of keys.
KEY_CALL = re.compile(
    r'\bfields\s*\.(?:optional|or_default|node|bounded|choice)(?:::<[^(]*>)?\(\s*"([^"]+)"'
)
KEY_LIST = re.compile(r"(?:\.allow\(&|KEYS: \[&str; \d+\] =\s*)\[([^\]]*)\]")


def errors(kind, document):
    found = Draft7Validator(SCHEMAS[kind]).iter_errors(document)
    return [f"{error.json_path}: {error.message}" for error in found]


def properties(node):
    """Yields every key that a schema declares, at any depth, with its schema."""
    if isinstance(node, dict):
        yield from node.get("properties", {}).items()
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            yield from properties(child)


def doc_examples():
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]:
        text = page.read_text()
        for block in re.finditer(r"^```toml\n(.*?)^```$", text, re.MULTILINE | re.DOTALL):
            line = text.count("\n", 0, block.start()) + 1
            yield pytest.param(block[1], id=f"{page.name}:{line}")


@pytest.mark.parametrize("kind", SCHEMAS)
def test_schema_is_valid_and_describes_every_key(kind):
    Draft7Validator.check_schema(SCHEMAS[kind])
    for key, schema in properties(SCHEMAS[kind]):
        assert "description" in schema or "/properties/" in schema.get("$ref", ""), key


def test_the_manual_of_suites_names_every_key_of_a_test():
    manual = (ROOT / "docs/suites.md").read_text()
    keys = SCHEMAS["suite"]["definitions"]["test"]["properties"]
    assert [key for key in keys if not re.search(rf"[`.]{key}\b", manual)] == []


@pytest.mark.parametrize(
    ("kind", "name"),
    [("manifest", "xtask.toml"), ("suite", "*.test.toml"), ("known", "known/*.toml")],
)
def test_repository_files_validate(kind, name):
    paths = list(ROOT.glob(name))
    for folder in ("backends", "bench", "examples", "tests", "xtask/tests"):
        paths += (ROOT / folder).rglob(name)
    assert paths
    for path in paths:
        assert errors(kind, tomllib.loads(path.read_text())) == [], path


@pytest.mark.parametrize("text", list(doc_examples()))
def test_doc_example_validates(text):
    document = tomllib.loads(text)
    # An excerpt shows some keys of one test, or a fixture without its tests.
    if isinstance(document.get("test"), dict):
        document["test"] = [document["test"]]
    readings = [
        errors("manifest", document),
        errors("known", document),
        errors("suite", {"test": [{}], **document}),
        errors("suite", {"test": [document]}),
    ]
    assert [] in readings


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("manifest", ""),
        ("manifest", "[backend.a]\nsource = '.'"),
        ("manifest", "[sdk.a]"),
        ("manifest", "[library.a]"),
        ("manifest", "[target.a]"),
        ("manifest", "[target.a.env.X]\nif = 'os(linux)'\nvalue = 1"),
        ("manifest", "[pool.a]\nslots = 0"),
        ("manifest", "[platform.a]"),
        ("manifest", "[option.a]"),
        ("manifest", "[marks]"),
        ("manifest", "[expect]"),
        ("manifest", "[collate]"),
        ("known", ""),
        ("known", "[status]\n'a::*' = 'flaky'"),
        ("suite", "test = [{}]"),
        ("suite", "[[test]]\ninputs = ['*.npy', { if = 'os(linux)', value = ['a', 'b'] }]"),
        ("suite", "[[test]]\n[defaults]"),
        ("suite", "[[test]]\n[fixture.a]\nrun = 'true'\ninputs = '*.npy'"),
        ("suite", "[[test]]\n[[test.case]]\nmatch = '*'"),
        ("suite", "[[test]]\n[test.rows_from]\nglob = '*'"),
        ("suite", "[[test]]\n[test.compare]"),
        ("suite", "[[test]]\n[test.metrics.a]"),
        ("suite", "[[test]]\n[test.expect]"),
        ("suite", "[[test]]\n[test.expect.check]\nfile = 'a'"),
        ("suite", "[[test]]\n[test.expect.files.a]"),
    ],
)
def test_unknown_key_is_refused(kind, text):
    assert errors(kind, tomllib.loads(text)) == []
    assert errors(kind, tomllib.loads(f"{text}\nmisspelt = 1")) != []


def test_profile_takes_any_flag_but_a_table_only_for_slurm():
    flags = {"extends": "base", "no-skips": True, "retries": 2, "junit": "a.xml", "target": ["a"]}
    assert errors("manifest", {"profile": {"ci": flags}}) == []
    assert errors("manifest", {"profile": {"ci": {"slurm": {"time": "2:00:00"}}}}) == []
    assert errors("manifest", {"profile": {"ci": {"retries": {"count": 2}}}}) != []


def test_every_key_of_the_loader_is_in_a_schema():
    readers = [ROOT / "xtask/crates" / crate for crate in ("model", "drivers")]
    source = "".join(path.read_text() for crate in readers for path in crate.rglob("*.rs"))
    read = set(KEY_CALL.findall(source))
    read.update(re.findall(r'"([^"]+)"', "".join(KEY_LIST.findall(source))))
    read.update(re.findall(r'DriverEntry \{\s*key: "([^"]+)"', source))
    # One key of each form, so that a pattern that stops matching is noticed.
    assert read >= {"timeout", "uses", "redact", "level", "type", "backend", "sdk", "gtest"}
    declared = {key for schema in SCHEMAS.values() for key, _ in properties(schema)}
    assert read - declared == set()
