"""Every C++ block in the library's pages and its guide compiles, and prints the text after it."""

import re

import pytest
from compilers import GCC, LIBRARIES, ROOT

BLOCK = re.compile(r"^```cpp\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.DOTALL | re.MULTILINE)
INCLUDE = re.compile(r"^#include .*\n", re.MULTILINE)


def programs():
    """Each block that has a main, and then all the others as the statements of one program."""
    pages = [*sorted((ROOT / "docs").glob("library*.md")), ROOT / "docs/guide-signal.md"]
    blocks = [block for page in pages for block in BLOCK.findall(page.read_text())]
    bodies = [block for block in blocks if "int main" not in block[0]]
    yield from (block for block in blocks if block not in bodies)
    includes = "".join(line for code, _ in bodies for line in INCLUDE.findall(code))
    statements = "".join(f"{{\n{INCLUDE.sub('', code)}}}\n" for code, _ in bodies)
    yield f"{includes}int main() {{\n{statements}}}\n", "".join(text for _, text in bodies)


@pytest.mark.parametrize(("code", "printed"), list(programs()), ids=lambda _: "")
def test_snippets(code, printed, tmp_path):
    source = tmp_path / "snippets.cpp"
    source.write_text(code)
    flags = ["-std=c++20", "-pthread", "-isystem", LIBRARIES]
    assert GCC.output_of(source, tmp_path, *flags) == printed
