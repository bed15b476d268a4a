"""The commands, flags, routes and Python signatures of the latest release are still there."""

import inspect

import typer.main
from released_interface import assert_still_offered

import warpwatch as ww
from warpwatch_orchestrator.cli.commands import app


def command_lines(command, name="warpwatch"):
    yield name
    arguments = [p for p in command.params if p.param_type_name == "argument"]
    for position, argument in enumerate(arguments):
        yield f"{name} argument {position}"
        if argument.nargs == -1:
            yield f"{name} argument {position}..."
    for option in command.params:
        if option not in arguments and not option.hidden:
            for flag in (*option.opts, *option.secondary_opts):
                yield f"{name} {flag}" + " VALUE" * (not option.is_flag)
    for word, subcommand in getattr(command, "commands", {}).items():
        if not subcommand.hidden:
            yield from command_lines(subcommand, f"{name} {word}")


def signature_lines(name, function):
    yield name
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL):
            yield f"{name} {parameter.kind.description}"
            continue
        default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
        if parameter.kind is not parameter.KEYWORD_ONLY:
            yield f"{name} argument {position}{default}"
        if parameter.kind is not parameter.POSITIONAL_ONLY:
            yield f"{name} {parameter.name}{default}"


def schema_paths(schema, document, path=""):
    """Yields the path of each field in an OpenAPI schema."""
    if reference := schema.get("$ref"):
        schema = document["components"]["schemas"][reference.rpartition("/")[2]]
    for name, field in schema.get("properties", {}).items():
        yield (field_path := f"{path}.{name}".lstrip("."))
        yield from schema_paths(field, document, field_path)
    for key, suffix in (("items", "[]"), ("additionalProperties", ".*")):
        if isinstance(schema.get(key), dict):
            yield from schema_paths(schema[key], document, path + suffix)
    for option in schema.get("anyOf", []):
        yield from schema_paths(option, document, path)


def route_lines(document):
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            yield (route := f"{method.upper()} {path}")
            for parameter in operation.get("parameters", []):
                yield f"{route} {parameter['in']} {parameter['name']}"
            answers = {code: it for code, it in operation["responses"].items() if code < "300"}
            for part, body in {"body": operation.get("requestBody", {}), **answers}.items():
                schema = body.get("content", {}).get("application/json", {}).get("schema", {})
                yield from (f"{route} {part} {field}" for field in schema_paths(schema, document))


def test_every_command_and_flag_remains():
    assert_still_offered("commands", list(command_lines(typer.main.get_command(app))))


def test_every_route_keeps_its_parameters_and_fields(released_api):
    document = released_api.http.get("/openapi.json").json()
    assert_still_offered("routes", list(route_lines(document)))


def test_every_public_function_keeps_its_arguments():
    functions = {name: getattr(ww, name) for name in ww.__all__ if name != "Skip"}
    for name, method in inspect.getmembers(ww.Client, inspect.isfunction):
        if not name.startswith("_"):
            functions[f"Client.{name}"] = method
    lines = [line for name, it in functions.items() for line in signature_lines(name, it)]
    assert_still_offered("python", [*ww.__all__, *lines])
