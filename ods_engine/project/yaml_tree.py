"""A YAML document as a tree that knows where each of its values is written."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import yaml

_PLAIN = re.compile(r"[^\W\d][\w.]*(?: [\w.]+)*(?:\(\d+\))?")


@dataclass
class YamlNode:
    """A value and its place. PyYAML's own nodes don't say where an alias stands."""

    start: int
    #: After its last character that is not a space.
    end: int
    text: str | None = None
    #: A sequence's items, or a mapping's keys and values in turn.
    children: list["YamlNode"] = field(default_factory=list)
    is_flow: bool = False
    is_mapping: bool = False
    #: An alias repeats it, so an edit would show in both places.
    is_shared: bool = False

    @property
    def pairs(self) -> list[tuple["YamlNode", "YamlNode"]]:
        """A mapping's keys and values, after those that it merges in."""
        children = self.children if self.is_mapping else []
        own = list(zip(children[::2], children[1::2], strict=True))
        bases = (each for key, v in own if key.text == "<<" for each in (v, *v.children))
        merged = [pair for each in reversed(list(bases)) for pair in each.pairs]
        return list({pair[0].text: pair for pair in merged + own if pair[0].text != "<<"}.values())

    @property
    def name(self) -> str | None:
        """The text of a mapping's `name`."""
        return self.value("name")

    def get(self, key: str) -> "YamlNode | None":
        """A mapping's value."""
        return next((value for name, value in self.pairs if name.text == key), None)

    def value(self, key: str) -> str | None:
        """The text of a mapping's value."""
        return node.text if (node := self.get(key)) else None

    def items(self, key: str) -> list["YamlNode"]:
        """The items of a list in a mapping."""
        return found.children if (found := self.get(key)) and not found.is_mapping else []

    def walk(self) -> Iterator["YamlNode"]:
        """Yields itself, and all that is inside it."""
        yield self
        for child in self.children:
            yield from child.walk()


def yaml_tree(text: str) -> YamlNode:
    """Reads the first document of a text that `load_yaml` accepts."""
    stack, anchors = [YamlNode(0, 0)], dict[str, YamlNode]()
    for event in yaml.parse(text, Loader=yaml.SafeLoader):
        start, end = (mark.index if mark else 0 for mark in (event.start_mark, event.end_mark))
        end = start + len(text[start:end].rstrip())
        if isinstance(event, yaml.CollectionEndEvent):
            node = stack.pop()
            node.end = end if node.is_flow else max(child.end for child in node.children)
        elif isinstance(event, yaml.AliasEvent):
            named = anchors[str(event.anchor)]
            for each in () if named.is_shared else named.walk():
                each.is_shared = True
            stack[-1].children.append(replace(named, start=start, end=end))
        elif isinstance(event, yaml.NodeEvent):
            node = YamlNode(start, end, getattr(event, "value", None))
            stack[-1].children.append(node)
            anchors |= {event.anchor: node} if event.anchor else {}
            if isinstance(event, yaml.CollectionStartEvent):
                node.is_flow = bool(event.flow_style)
                node.is_mapping = isinstance(event, yaml.MappingStartEvent)
                stack.append(node)
    return stack[0].children[0] if stack[0].children else stack[0]


def scalar(value: str | float | bool) -> str:
    """Writes a value as YAML on one line, in quotes unless it is safe anywhere without them."""
    is_plain = isinstance(value, str) and _PLAIN.fullmatch(value) and yaml.safe_load(value) == value
    return str(value) if is_plain else json.dumps(value, ensure_ascii=False)
