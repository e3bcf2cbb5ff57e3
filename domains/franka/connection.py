"""Connecting to the arm's controller, and explaining why that failed."""

import logging
import socket
import struct
from typing import Any

from domains.franka.settings import Limits

MIN_REFLEX_MARGIN_NEWTONS = 20.0
"""The reflex's threshold is twice `limits.force`, and at least this much above it."""
COMMAND_PORT = 1337
PROTOCOL_VERSION = 10
"""The libfranka protocol version with the command numbers below: FR3 system 5.9 and later."""
CONNECT_COMMAND = 0
ERROR_RECOVERY_COMMAND = 10
HEADER = struct.Struct("<III")
"""The command, the request's ID, and the message's size in bytes, header included."""
RESPONSE_TIMEOUT_SECONDS = 10.0


def connect_robot(franky: Any, address: str, limits: Limits, realtime: bool) -> Any:
    """Return a `franky.Robot`. libfranka gives the calling thread the top real-time priority."""
    options = {
        "relative_dynamics_factor": 1.0,  # The default differs between franky's versions.
        "default_torque_threshold": limits.torque,
        # At the same threshold, the reflex would fire before the control loop's own brake.
        "default_force_threshold": limits.force + max(limits.force, MIN_REFLEX_MARGIN_NEWTONS),
        "realtime_config": franky.RealtimeConfig.Enforce
        if realtime
        else franky.RealtimeConfig.Ignore,
    }
    try:
        return franky.Robot(address, **options)
    except franky.CommandException as error:
        if "Reflex" not in str(error) or not request_error_recovery(address):
            raise
    logging.getLogger(__name__).warning(
        "the arm at %s was stopped by a reflex, which is now cleared", address
    )
    return franky.Robot(address, **options)


def request_error_recovery(address: str) -> bool:
    """Ask the controller to clear a reflex, which moves nothing, and return whether it did.

    franky cannot do this: its constructor sets the collision thresholds, a command that the
    controller rejects in a reflex. A controller whose version is not `PROTOCOL_VERSION` rejects the
    handshake, and is sent nothing more.
    """
    try:
        with (
            socket.create_connection(
                (address, COMMAND_PORT), RESPONSE_TIMEOUT_SECONDS
            ) as command_socket,
            socket.socket(command_socket.family, socket.SOCK_DGRAM) as state_socket,
        ):
            state_socket.bind((command_socket.getsockname()[0], 0))
            handshake = struct.pack("<HH", PROTOCOL_VERSION, state_socket.getsockname()[1])
            if not _send_command(command_socket, CONNECT_COMMAND, 0, handshake):
                return False
            return _send_command(command_socket, ERROR_RECOVERY_COMMAND, 1, b"")
    except (OSError, struct.error):
        return False


def get_connection_advice(franky: Any, error: BaseException) -> str:
    """Return what the user can do about the `error` that connecting raised."""
    if isinstance(error, franky.IncompatibleVersionException):
        return (
            "Install the franky build for the server version above, as franky's installation "
            "guide describes. The default build needs an FR3 with system 5.9 or later, and does "
            "not work with a Panda"
        )
    if "realtime scheduling" in str(error):
        return (
            "This user may not use real-time priorities: set rtprio to 99 in "
            "/etc/security/limits.conf and log in again, or set realtime = false"
        )
    if isinstance(error, franky.RealtimeException):
        return "Use a real-time kernel, or set realtime = false"
    if isinstance(error, franky.CommandException):
        return "Release the user stop, unlock the joints, and clear any error in Desk"
    return "Check the address, that FCI is active in Desk, and that no other program is connected"


def _send_command(
    command_socket: socket.socket, command: int, request_id: int, payload: bytes
) -> bool:
    """Return whether the response's status, which is its first byte, is 0 for success."""
    command_socket.sendall(HEADER.pack(command, request_id, HEADER.size + len(payload)) + payload)
    with command_socket.makefile("rb") as stream:
        response_command, _, size = HEADER.unpack(stream.read(HEADER.size))
        response = stream.read(size - HEADER.size)
    return response_command == command and response[:1] == b"\0"
