"""XML label files, with the line of every tag kept for error messages."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NoReturn
from xml.parsers import expat

from rsrepro.data.readers.labels import number, read_labels_file
from rsrepro.errors import InputError

MAX_DEPTH = 64


@dataclass
class Tag:
    path: Path
    line: int
    name: str
    text: str = ""
    children: list[Tag] = field(default_factory=list)

    def all(self, name: str) -> Iterator[Tag]:
        return (tag for tag in self.children if tag.name.lower() == name.lower())

    def one(self, name: str) -> Tag:
        found = list(self.all(name))
        if len(found) != 1:
            self.refuse(f"<{self.name}> has {len(found)} <{name}> tags. Give it one.")
        return found[0]

    def word(self, name: str) -> str:
        tag = self.one(name)
        return tag.text.strip() or tag.refuse(f"<{name}> is empty. Fill it in.")

    def number(self, name: str) -> float:
        return number(self.word(name), self.path, self.one(name).line)

    def flag(self, name: str) -> bool:
        """False where the tag is missing or blank."""
        return any(tag.text.strip() for tag in self.all(name)) and self.number(name) != 0

    def refuse(self, message: str) -> NoReturn:
        raise InputError(f"{self.path}, line {self.line}: {message}")


def read_xml(path: Path, *roots: str) -> Tag:
    """The file's root tag, which must be one of `roots`. An empty file gives an empty root."""
    content = read_labels_file(path)
    if not content.strip():
        return Tag(path, 1, roots[0])
    parser = expat.ParserCreate()
    open_tags = [Tag(path, 1, "")]

    def start(name: str, _attributes: dict[str, str]) -> None:
        tag = Tag(path, parser.CurrentLineNumber, name)
        if len(open_tags) > MAX_DEPTH:
            tag.refuse(f"tags are nested over {MAX_DEPTH} deep. Close those that are open.")
        open_tags[-1].children.append(tag)
        open_tags.append(tag)

    def text(content: str) -> None:
        if not open_tags[-1].children:  # The rest is the white space between tags.
            open_tags[-1].text += content

    def entity(*_: object) -> None:
        Tag(path, parser.CurrentLineNumber, "").refuse("labels may not define entities. Remove it.")

    parser.buffer_text, parser.buffer_size = True, len(content)
    parser.StartElementHandler = start
    parser.EndElementHandler = lambda _name: open_tags.pop()
    parser.CharacterDataHandler = text
    parser.EntityDeclHandler = entity
    try:
        parser.Parse(content, True)
    except (expat.ExpatError, ValueError, LookupError) as error:  # The last two: its encoding.
        raise InputError(
            f"{path}, line {parser.ErrorLineNumber}: unreadable XML ({error}). "
            "Mend it, and save it as UTF-8."
        ) from None
    root = open_tags[0].children[0]
    if root.name.lower() not in map(str.lower, roots):
        root.refuse(f"the root tag is <{root.name}>. Give labels under <{'> or <'.join(roots)}>.")
    return root
