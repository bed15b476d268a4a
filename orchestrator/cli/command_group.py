"""What all commands have in common: how errors are reported, and default subcommands."""

import sys
import tempfile
from typing import Any

import typer
from typer.core import TyperGroup

from warpwatch import ClientError
from warpwatch.model.errors import BadInput, NoVerdict, is_out_of_space
from warpwatch.model.labels import printable

from . import exit_status
from .output import print_json

WANTS_JSON = "warpwatch.wants_json"
"""The key in `Context.meta` that is true if the command's output is JSON."""


class CommandGroup(TyperGroup):
    """A group of commands. It reports an expected error with a message and an exit status."""

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except BadInput as error:
            message, status = str(error), exit_status.BAD_INPUT
        except NoVerdict as error:
            message, status = str(error), exit_status.NO_VERDICT
        except ClientError as error:
            message, status = str(error), exit_status.of_http_status(error.status)
        except OSError as error:
            if not is_out_of_space(error):
                raise
            place = error.filename or f"the output, or a temporary file in {tempfile.gettempdir()}"
            message = f"cannot write {place}: the disk is full ({error.strerror})."
            status = exit_status.NO_VERDICT
        except KeyboardInterrupt:
            message, status = "interrupted.", exit_status.INTERRUPTED
        print(f"warpwatch: {printable(message)}", file=sys.stderr)
        if ctx.meta.get(WANTS_JSON):
            print_json({"error": message})
        raise typer.Exit(status)

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        """Typer calls this only if a subcommand is named. The default one must not run then."""
        name, command, rest = super().resolve_command(ctx, args)
        self.callback = None
        # Refuse flags before a subcommand's name: only the default subcommand would read them.
        for option in self.params:
            if ctx.get_parameter_source(option.name).name == "COMMANDLINE":
                ctx.fail(f'{option.opts[0]} must come after "{args[0]}", not before it.')
        if command and "--" in rest[1:] and any(p.name == "targets" for p in command.params):
            # The parser removes the first `--`. A second one marks where the targets end.
            rest.insert(rest.index("--"), "--")
        return name, command, rest


def command_group(name: str, help: str, *, has_default: bool = True) -> typer.Typer:
    """Returns a group of subcommands, such as `warpwatch alerts`.

    With `has_default`, the function that is decorated with `@app.callback()` runs if no subcommand
    is named. That is how `warpwatch alerts` means `warpwatch alerts list`.
    """
    return typer.Typer(
        name=name,
        cls=CommandGroup,
        help=help,
        invoke_without_command=has_default,
        no_args_is_help=not has_default,
        rich_markup_mode=None,
    )
