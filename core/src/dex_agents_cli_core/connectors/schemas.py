"""Rewrites a server's JSON Schema in the small dialect that every provider accepts.

The result may allow more than the original, which the server still enforces. A rule that the
dialect cannot state moves into the description, where the model reads it.
"""

import json
import re
from typing import Any
from urllib.parse import unquote

from dex_agents_cli_core.connectors.contract import portable_name

Schema = dict[str, Any]

DEEPEST = 32
MOST_NODES = 5_000

_TYPES = ("string", "integer", "number", "boolean", "array", "object")
_BOUNDS = {
    "string": ("minLength", "maxLength"),
    "integer": ("minimum", "maximum"),
    "number": ("minimum", "maximum"),
    "array": ("minItems", "maxItems"),
}
_DESCRIBED = (
    *("default", "format", "pattern", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("uniqueItems", "prefixItems", "patternProperties", "dependentRequired", "not"),
)


class UnusableSchema(Exception):
    """The message completes "it was left out, because …"."""


def portable_parameters(schema: Schema) -> tuple[Schema, dict[str, str]]:
    """The schema, and the server's own name for each argument that had to be renamed."""
    try:
        rewriter = _Rewriter(schema)
        top = rewriter.tidy(_one_object(rewriter.rewrite(schema, (), 0)))
    except (AttributeError, TypeError) as error:
        raise UnusableSchema("its schema is not valid JSON Schema") from error
    renamed = {name: _argument_name(name) for name in top["properties"]}
    top["properties"] = {renamed[name]: rule for name, rule in top["properties"].items()}
    if "required" in top:
        top["required"] = [renamed[name] for name in top["required"]]
    return top, {ours: theirs for theirs, ours in renamed.items() if ours != theirs}


def _argument_name(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_.-]{1,64}", name) else portable_name(name)


class _Rewriter:
    def __init__(self, root: Schema) -> None:
        self._root = root
        self._nodes = 0

    def rewrite(self, node: Any, inside: tuple[str, ...], depth: int) -> Schema:
        """`inside` holds the references that are being expanded around this node."""
        self._count_node()
        if depth > DEEPEST:
            raise UnusableSchema(f"its schema is nested more than {DEEPEST} levels deep")
        if isinstance(node, bool):
            return {}
        result = self._plain(node, inside, depth + 1)
        if reference := node.get("$ref"):
            result = _both(result, self._referred(reference, inside, depth + 1))
        for part in node.get("allOf", ()):
            result = _both(result, self.rewrite(part, inside, depth + 1))
        options = [*node.get("anyOf", ()), *node.get("oneOf", ())]
        if options:
            result = self._either(result, options, inside, depth + 1)
        return result

    def tidy(self, rule: Schema) -> Schema:
        """Merging mixes types and alternatives. Gemini takes one or the other in a node."""
        self._count_node()
        kept = {key: rule[key] for key in ("description",) if key in rule}
        if "anyOf" in rule and "properties" in rule:
            return self.tidy(_one_object(rule))
        if "anyOf" in rule:
            shared = {key: rule[key] for key in rule if key not in ("anyOf", "description")}
            return kept | {"anyOf": [self.tidy(_both(each, shared)) for each in rule["anyOf"]]}
        kind = rule.get("type", "")
        kept |= {key: rule[key] for key in ("type", *_BOUNDS.get(kind, ())) if key in rule}
        if kind == "string" and "enum" in rule:
            kept["enum"] = rule["enum"]
        if kind == "array":
            kept["items"] = self.tidy(rule.get("items", {}))
        if kind == "object" and "properties" in rule:
            kept["properties"] = {
                name: self.tidy(each) for name, each in rule["properties"].items()
            }
            kept |= {key: rule[key] for key in ("required",) if key in rule}
        return kept

    def _count_node(self) -> None:
        self._nodes += 1
        if self._nodes > 2 * MOST_NODES:  # Each is rewritten, then tidied.
            raise UnusableSchema(f"its schema has more than {MOST_NODES:,} parts")

    def _referred(self, reference: str, inside: tuple[str, ...], depth: int) -> Schema:
        if reference in inside or reference == "#":
            return {"type": "object", "description": "Nests: shaped like the object around it."}
        target: Any = self._root
        start, *steps = unquote(reference).split("/")
        try:
            if start != "#":
                raise LookupError(start)
            for step in steps:
                key = step.replace("~1", "/").replace("~0", "~")
                target = target[int(key) if isinstance(target, list) else key]
        except (LookupError, ValueError) as error:
            raise UnusableSchema(f"its schema refers to {reference}, which it lacks") from error
        return self.rewrite(target, (*inside, reference), depth)

    def _either(
        self, shared: Schema, options: list[Any], inside: tuple[str, ...], depth: int
    ) -> Schema:
        real = [each for each in options if isinstance(each, bool) or each.get("type") != "null"]
        if len(real) < len(options):
            shared = _noted(shared, "May be null.")
        rewritten = [self.rewrite(option, inside, depth) for option in real]
        if len(rewritten) == 1:
            return _both(shared, rewritten[0])
        return {**shared, "anyOf": rewritten} if rewritten else shared

    def _plain(self, node: Schema, inside: tuple[str, ...], depth: int) -> Schema:
        """All of a node but its references and combinations."""
        values = [node["const"]] if "const" in node else node.get("enum") or []
        listed = node.get("type") or _implied_type(node, values)
        listed = [listed] if isinstance(listed, str) else listed
        texts = [value for value in values if isinstance(value, str) and value]
        # Gemini takes an enum only of strings, none of them empty.
        enum = texts if len(texts) == len([value for value in values if value is not None]) else []
        kinds = [self._typed(kind, node, enum, inside, depth) for kind in _TYPES if kind in listed]
        result = kinds[0] if len(kinds) == 1 else {"anyOf": kinds} if kinds else {}
        rules = {key: node[key] for key in _DESCRIBED if node.get(key) is not None}
        if values and not (enum and "string" in listed):
            rules["enum"] = values
        if isinstance(others := node.get("additionalProperties"), dict) and others:
            rules["additionalProperties"] = self.rewrite(others, inside, depth)
        return _noted(
            result,
            str(node.get("description") or ""),
            "May be null." if "null" in listed else "",
            f"({json.dumps(rules, ensure_ascii=False)[1:-1]})" if rules else "",
        )

    def _typed(
        self, kind: str, node: Schema, enum: list[str], inside: tuple[str, ...], depth: int
    ) -> Schema:
        result: Schema = {"type": kind}
        for bound in _BOUNDS.get(kind, ()):
            if type(node.get(bound)) in (int, float):
                result[bound] = node[bound]
        if kind == "string" and enum:
            result["enum"] = enum
        if kind == "array" and isinstance(items := node.get("items"), dict):
            result["items"] = self.rewrite(items, inside, depth)
        if kind == "object":
            if properties := node.get("properties"):
                result["properties"] = {
                    name: self.rewrite(rule, inside, depth) for name, rule in properties.items()
                }
            if isinstance(required := node.get("required"), list) and required:
                result["required"] = list(dict.fromkeys(map(str, required)))
                for name in result["required"]:
                    result.setdefault("properties", {}).setdefault(name, {})
        return result


def _implied_type(node: Schema, values: list[Any]) -> list[str]:
    if "properties" in node or isinstance(node.get("required"), list):
        return ["object"]
    if "items" in node:
        return ["array"]
    names = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}
    return [names[type(value)] for value in values if type(value) in names]


def _noted(schema: Schema, *notes: str) -> Schema:
    text = " ".join(dict.fromkeys(filter(None, (schema.get("description"), *notes))))
    return {**schema, "description": text} if text else schema


def _both(first: Schema, second: Schema) -> Schema:
    """What both schemas describe. Where they differ, the first wins."""
    merged = {**second, **first}
    if "properties" in first and "properties" in second:
        merged["properties"] = dict(first["properties"])
        for name, rule in second["properties"].items():
            merged["properties"][name] = _both(first["properties"].get(name, {}), rule)
    if "required" in merged:
        required = (*first.get("required", ()), *second.get("required", ()))
        merged["required"] = list(dict.fromkeys(required))
    if "description" in first:
        merged = _noted(merged, second.get("description", ""))
    return merged


def _one_object(schema: Schema) -> Schema:
    """An object that has the properties of all its alternatives."""
    options = [_one_object(option) for option in schema.get("anyOf", ())]
    own: Schema = schema.get("properties", {})
    variants: dict[str, dict[str, Schema]] = {}
    for option in options:
        for name, rule in option["properties"].items():
            rule = _both(rule, own.get(name, {}))
            variants.setdefault(name, {})[json.dumps(rule, sort_keys=True)] = rule
    properties = dict(own)
    for name, distinct in variants.items():
        rules = list(distinct.values())
        properties[name] = rules[0] if len(rules) == 1 else {"anyOf": rules}
    needs = [option.get("required", []) for option in options]
    always = [name for name in variants if all(name in need for need in needs)]
    result: Schema = {"type": "object", "properties": properties}
    if required := list(dict.fromkeys([*schema.get("required", ()), *always])):
        result["required"] = required
    choices = " or ".join(f"({', '.join(need)})" for need in needs)
    differ = any(len(need) > len(always) for need in needs)
    return _noted(result, schema.get("description", ""), f"Give {choices}." if differ else "")
