"""Commands that read a model's components."""

from tmi_xr._cli.flags import Command


def add_commands(command: Command) -> None:
    return None
