"""The pydantic baseline's events, translated for msgspec, mashumaro and cattrs.

All three do less work: none checks order rules or the event size, and lengths count code points.
msgspec keeps the bounds, patterns and unknown-key checks. The other two have no bounds or
patterns, and convert a scalar of the wrong type instead of rejecting it.
"""

import dataclasses
import json
from functools import cache, reduce
from operator import or_
from types import NoneType, UnionType
from typing import Annotated, Literal, Union, get_args, get_origin

import cattrs
import msgspec
from mashumaro import DataClassDictMixin
from mashumaro.config import BaseConfig
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from . import peer_pydantic

encode_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
# mashumaro's deserializer for each union type.
UNION_DESERIALIZERS = {}
BOUND_NAMES = ("min_length", "max_length", "pattern", "ge", "le")


def translate_annotation(annotation, builder, constraints=()):
    origin = get_origin(annotation)
    args = get_args(annotation)
    if origin is Annotated:
        [field_info] = args[1:]
        if field_info.discriminator:
            return builder.make_union(get_args(args[0]), field_info.discriminator)
        return translate_annotation(args[0], builder, field_info.metadata)
    if origin in (Union, UnionType):
        return reduce(or_, [translate_annotation(arg, builder) for arg in args])
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return builder.make_record(annotation)
    if annotation == Literal[True]:
        return bool
    if origin is list:
        annotation = list[translate_annotation(args[0], builder)]
    bounds = {
        name: getattr(constraint, name)
        for constraint in constraints
        for name in BOUND_NAMES
        if hasattr(constraint, name)
    }
    return builder.apply_bounds(annotation, bounds) if bounds else annotation


def translate_fields(model, builder, exclude=None):
    for name, field_info in model.model_fields.items():
        if name != exclude and field_info.annotation is not NoneType:
            annotation = field_info.annotation
            if field_info.discriminator:
                annotation = Annotated[
                    annotation, FieldInfo(discriminator=field_info.discriminator)
                ]
            yield name, translate_annotation(annotation, builder, field_info.metadata), field_info


def list_tagged_members(members, tag):
    return [
        (member, value)
        for member in members
        for value in get_args(member.model_fields[tag].annotation)
    ]


class MsgspecBuilder:
    @staticmethod
    def apply_bounds(annotation, bounds):
        return Annotated[annotation, msgspec.Meta(**bounds)]

    @classmethod
    @cache
    def make_record(cls, model, tag=None, value=None):
        fields = [
            (name, annotation) if field_info.is_required() else (name, annotation, None)
            for name, annotation, field_info in translate_fields(model, cls, exclude=tag)
        ]
        tag_options = {"tag_field": model.model_fields[tag].alias, "tag": value} if tag else {}
        options = dict.fromkeys(
            ("frozen", "kw_only", "forbid_unknown_fields", "omit_defaults"), True
        )
        return msgspec.defstruct("Record", fields, rename="camel", **options, **tag_options)

    @classmethod
    def make_union(cls, members, tag):
        return reduce(
            or_,
            [
                cls.make_record(member, tag, value)
                for member, value in list_tagged_members(members, tag)
            ],
        )


class MashumaroBuilder:
    @staticmethod
    def apply_bounds(annotation, bounds):
        return annotation

    @classmethod
    @cache
    def make_record(cls, model):
        class Config(BaseConfig):
            forbid_extra_keys = omit_none = serialize_by_alias = True

        annotations = {}
        fields = {}
        for name, annotation, field_info in translate_fields(model, cls):
            options = {"metadata": {"alias": field_info.alias}} | (
                {} if field_info.is_required() else {"default": None}
            )
            if annotation in UNION_DESERIALIZERS:
                options["metadata"] |= {
                    "deserialize": UNION_DESERIALIZERS[annotation],
                    "serialize": lambda item: item.to_dict(),
                }
            annotations[name] = annotation
            fields[name] = dataclasses.field(**options)
        name = f"Record{id(model)}"
        body = {"Config": Config, "__module__": __name__, "__annotations__": annotations, **fields}
        record = type(name, (DataClassDictMixin,), body)
        globals()[name] = dataclasses.dataclass(record, frozen=True, kw_only=True)
        return globals()[name]

    @classmethod
    def make_union(cls, members, tag):
        """Dispatch on `tag` through a dict, which is mashumaro's fastest configuration."""
        key = members[0].model_fields[tag].alias
        deserializers = {
            value: cls.make_record(member).from_dict
            for member, value in list_tagged_members(members, tag)
        }
        union = reduce(or_, map(cls.make_record, members))
        UNION_DESERIALIZERS[union] = lambda data: deserializers[data[key]](data)
        return union


def build_msgspec_functions():
    event = translate_annotation(peer_pydantic.AnyEvent, MsgspecBuilder)
    decoder = msgspec.json.Decoder(event)
    encoder = msgspec.json.Encoder()
    # Without a wrapper struct, `convert` would analyze the union again on every call.
    wrapper = msgspec.defstruct("Wrapper", [("event", event)], array_like=True)
    return {
        "parse": lambda data: msgspec.convert((data,), wrapper).event,
        "parse_json": decoder.decode,
        "to_json": encoder.encode,
        "to_dict": msgspec.to_builtins,
    }


def build_mashumaro_functions():
    parse = UNION_DESERIALIZERS[translate_annotation(peer_pydantic.AnyEvent, MashumaroBuilder)]
    return {
        "parse": parse,
        "parse_json": lambda text: parse(json.loads(text)),
        "to_json": lambda event: encode_json(event.to_dict()),
        "to_dict": lambda event: event.to_dict(),
    }


class CattrsBuilder:
    """Builds dataclasses whose attributes have their wire names, so that cattrs renames nothing."""

    converter = cattrs.Converter(
        forbid_extra_keys=True, omit_if_default=True, detailed_validation=False
    )

    @staticmethod
    def apply_bounds(annotation, bounds):
        return annotation

    @classmethod
    @cache
    def make_record(cls, model):
        fields = [
            (field_info.alias, annotation)
            if field_info.is_required()
            else (field_info.alias, annotation, None)
            for _, annotation, field_info in translate_fields(model, cls)
        ]
        return dataclasses.make_dataclass("Record", fields, frozen=True, kw_only=True, slots=True)

    @classmethod
    def make_union(cls, members, tag):
        key = members[0].model_fields[tag].alias
        get_hook = cls.converter.get_structure_hook
        deserializers = {
            value: get_hook(cls.make_record(member))
            for member, value in list_tagged_members(members, tag)
        }
        union = reduce(or_, map(cls.make_record, members))
        for annotation in (union, union | None):
            cls.converter.register_structure_hook(
                annotation, lambda data, target_type: deserializers[data[key]](data, target_type)
            )
        return union


def build_cattrs_functions():
    event = translate_annotation(peer_pydantic.AnyEvent, CattrsBuilder)
    structure = CattrsBuilder.converter.get_structure_hook(event)
    to_dict = CattrsBuilder.converter.unstructure
    return {
        "parse": lambda data: structure(data, event),
        "parse_json": lambda text: structure(json.loads(text), event),
        "to_json": lambda event: encode_json(to_dict(event)),
        "to_dict": to_dict,
    }
