"""The `deepsym` command. Its subcommands import their dependencies lazily, for a fast start."""

import logging
from collections.abc import Callable
from functools import wraps
from typing import Annotated

import typer

import deepsym
from deepsym.cli.commands.check_robot import check_robot
from deepsym.cli.commands.collect import collect_log
from deepsym.cli.commands.demo import run_demonstration
from deepsym.cli.commands.evaluate import evaluate_model
from deepsym.cli.commands.export import export_pddl
from deepsym.cli.commands.inspect import inspect_logs
from deepsym.cli.commands.learn import learn_model
from deepsym.cli.commands.plan import plan_to_goal
from deepsym.cli.commands.rename import rename_predicates
from deepsym.cli.commands.report import write_report
from deepsym.cli.commands.run import run_robot
from deepsym.cli.commands.show import show_model
from deepsym.cli.terminal import INTERRUPTED_EXIT_STATUS, print_message, print_result
from deepsym.errors import describe_error, is_disk_full
from domains.robot.signals import install_process_handlers
from planner.core.errors import DeepsymError

COMMANDS: dict[str, Callable[..., None]] = {
    "demo": run_demonstration,
    "collect": collect_log,
    "inspect": inspect_logs,
    "learn": learn_model,
    "show": show_model,
    "report": write_report,
    "rename": rename_predicates,
    "export": export_pddl,
    "plan": plan_to_goal,
    "run": run_robot,
    "evaluate": evaluate_model,
    "check-robot": check_robot,
}
"""In the order of `--help`. Typer derives each one's options and help from its function."""


def main() -> None:
    install_process_handlers(exit_status=INTERRUPTED_EXIT_STATUS)
    logging.basicConfig(format="warning: %(message)s", level=logging.WARNING)
    create_application()(prog_name="deepsym")


def create_application() -> typer.Typer:
    application = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    application.callback()(_declare_global_options)
    for name, command in COMMANDS.items():
        application.command(name)(_add_error_handling(command))
    return application


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print_result(f"deepsym {deepsym.__version__}")
        raise typer.Exit


_VersionOption = Annotated[
    bool,
    typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
]


def _declare_global_options(version: _VersionOption = False) -> None:
    """Learn symbols and probabilistic PDDL from a robot's log, then plan and act with them."""


def _add_error_handling(command: Callable[..., None]) -> Callable[..., None]:
    """Wrap `command` so that an expected error gives one line and an exit status."""

    @wraps(command)
    def run_command(**arguments: object) -> None:
        try:
            command(**arguments)
        except BrokenPipeError:
            raise  # Typer exits silently.
        except (DeepsymError, OSError) as error:
            print_message(_format_error("error", error))
            raise typer.Exit(1) from error
        except KeyboardInterrupt as interrupt:
            print_message(_format_error("interrupted", interrupt))
            raise typer.Exit(INTERRUPTED_EXIT_STATUS) from interrupt

    return run_command


def _format_error(prefix: str, error: BaseException) -> str:
    cause = describe_error(error) if is_disk_full(error) else str(error)
    details = ". ".join(filter(None, [cause, *getattr(error, "__notes__", ())]))
    return f"{prefix}: {details}" if details else prefix
