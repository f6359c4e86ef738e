"""The JSON Schema that lets an editor complete and check a file."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from a2a_proxy.config.kinds import Section

_VARIABLE = {"type": "string", "pattern": r"\$\{"}


def json_schema(model: type[Section]) -> dict[str, Any]:
    return {"$schema": _AsWritten.schema_dialect, **model.model_json_schema(schema_generator=_AsWritten)}


class _AsWritten(GenerateJsonSchema):
    """Admits what a file may hold besides the models' own types: variables, empty sections, lone values."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def model_schema(self, schema: Any) -> JsonSchemaValue:
        section = super().model_schema(schema)
        return section if section.get("required") else section | {"type": ["object", "null"]}

    def dict_schema(self, schema: Any) -> JsonSchemaValue:
        values = self.generate_inner(schema["values_schema"])
        return {"type": ["object", "null"], "additionalProperties": values}

    def tuple_schema(self, schema: Any) -> JsonSchemaValue:
        items = super().tuple_schema(schema)
        return {"anyOf": [items, {"type": "null"}, *([] if "$ref" in items["items"] else [items["items"]])]}

    def generate_inner(self, schema: Any) -> JsonSchemaValue:
        value = super().generate_inner(schema)
        narrow = value.get("type") in ("integer", "number", "boolean") or {"enum", "pattern"} & value.keys()
        if not narrow:
            return value
        notes: JsonSchemaValue = {
            name: value.pop(name) for name in ("description", "default") if name in value
        }
        return {"anyOf": [value, dict(_VARIABLE)], **notes}

    def default_schema(self, schema: Any) -> JsonSchemaValue:
        value = super().default_schema(schema)
        return {name: member for name, member in value.items() if (name, member) != ("default", None)}
