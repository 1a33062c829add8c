"""The command line: the only code that opens files or prints."""

import argparse
import atexit
import errno
import gc
from collections.abc import Sequence
from functools import partial
from typing import Any, Final, NoReturn

from .. import __version__
from .errors import CommandError
from .format_detection import FORMAT_HELP, parse_format_name
from .terminal import ensure_complete_output, print_fatal_error
lazy from . import dispatch, schema, vendor

_EPILOG: Final = "Exit status: 1 if a fault was found, 0 if none, 2 if the command could not run."
# More than the number of objects that a command allocates while it imports its modules.
_GC_THRESHOLD_OBJECT_COUNT: Final = 50_000


class _ArgumentParser(argparse.ArgumentParser):
    def __init__(self, **kwargs: Any) -> None:
        # `add_argument` creates a formatter, which imports the slow `shutil` module to measure the
        # terminal unless it has a fixed width. Only `print_help` needs the real width.
        super().__init__(formatter_class=partial(argparse.HelpFormatter, width=80), **kwargs)

    def print_help(self, file: Any = None) -> None:
        self.formatter_class = argparse.HelpFormatter
        super().print_help(file)

    def error(self, message: str) -> NoReturn:
        # `main` prints the message as one escaped line, since it can contain an untrusted filename.
        raise CommandError(f"{message}; see {self.prog} --help")


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command in `argv`, and return its exit status.

    Without `argv`, this is the entry point of the process: it reads `sys.argv`, and configures the
    garbage collector.
    """
    if argv is None:
        _configure_garbage_collector()
    try:
        with ensure_complete_output():
            return _run_command(_build_parser().parse_args(argv))
    except KeyboardInterrupt:
        return 130
    except CommandError as error:
        reason = str(error)
    except OSError as error:  # Read errors are `CommandError`, so this is a write error.
        # The consumer closed the pipe, as `head` does. Windows reports that as EINVAL.
        if isinstance(error, BrokenPipeError) or error.errno == errno.EINVAL:
            return 141
        reason = f"cannot write the output: {error.strerror or error}"
    except ImportError as error:  # A directory was deleted, or Python was built without zstd.
        reason = f"cannot load a required module: {error}"
    except MemoryError:
        reason = "out of memory"
    # Printed outside the handlers, once the traceback has released the memory of its frames.
    print_fatal_error(reason)
    return 2


def _configure_garbage_collector() -> None:
    """Skip the collections at startup and at exit, which take a tenth of a short command's time."""
    gc.set_threshold(_GC_THRESHOLD_OBJECT_COUNT)
    atexit.register(gc.freeze)


def _run_command(options: argparse.Namespace) -> int:
    match options.command:
        case "schema":
            return schema.run_command(options.name)
        case "vendor":
            return vendor.run_command(options)
        case _:
            return dispatch.run_command(options)


def _build_parser() -> argparse.ArgumentParser:
    parser = _ArgumentParser(
        prog="agentproto",
        description="Read what Claude Code, Codex and ACP agents print, and check, read and "
        "convert Agent Protocol V6, Invoke and AMTP messages.",
        epilog=_EPILOG,
    )
    parser.add_argument("--version", action="version", version=f"agentproto {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def add_file_command(name: str, summary: str, nargs: str | int) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=summary, description=summary, epilog=_EPILOG)
        command.add_argument("files", metavar="FILE", nargs=nargs, help="- is standard input")
        command.add_argument(
            "--as", dest="file_format", metavar="KIND", type=parse_format_name, help=FORMAT_HELP
        )
        return command

    check = add_file_command("check", "report every fault in logs, streams or pages", "+")
    check.add_argument("--format", dest="report_format", choices=("text", "json"), default="text")
    order = check.add_mutually_exclusive_group()
    order.add_argument(
        "--capabilities",
        dest="capabilities_filename",
        metavar="FILE",
        help="also check V6 events against these capabilities",
    )
    order.add_argument(
        "--no-order", action="store_true", help="skip the order rules, for an excerpt of a V6 log"
    )

    show = add_file_command("show", "print a log, stream or page for reading, or follow a pipe", 1)
    convert = add_file_command(
        "convert", "convert an agent's log or a stream to V6, or a page to JSON and back", 1
    )
    for command in (show, convert):
        command.add_argument("--cwd", metavar="DIR", help="the agent's working directory")
    convert.add_argument("--session-id", metavar="ID", help="the session id of the V6 events")
    convert.add_argument("--turn-id", metavar="ID", help="the turn id of a stream's V6 events")
    convert.add_argument("--path", default="/", help="the URL path at which the page was served")
    convert.add_argument(
        "--accept-loss", action="store_true", help="drop fields that a page cannot represent"
    )

    schema_command = commands.add_parser("schema", help="list the V6 JSON Schemas, or print one")
    schema_command.add_argument("name", metavar="NAME", nargs="?")

    vendor_command = commands.add_parser(
        "vendor", help="copy components of this package into a project, or check or update a copy"
    )
    vendor_command.add_argument(
        "destination", metavar="DEST", nargs="?", help="the directory of the copy"
    )
    vendor_command.add_argument(
        "components", metavar="PART", nargs="*", help="a component to copy, with its dependencies"
    )
    vendor_mode = vendor_command.add_mutually_exclusive_group()
    vendor_mode.add_argument(
        "--check", action="store_true", help="exit with 1 if DEST has changed files or is outdated"
    )
    vendor_mode.add_argument(
        "--update", action="store_true", help="copy the same components again, if DEST is unchanged"
    )
    return parser
