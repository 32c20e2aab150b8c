"""The deployment package: the network, its coupling to an e-puck, and the controller."""

from bn_controller.common.schema import InputError
from bn_controller.controller import Controller
from bn_controller.coupling import Coupling
from bn_controller.epuck import Command
from bn_controller.network import Network, Rule
from bn_controller.sensors import Readings

__all__ = ["Command", "Controller", "Coupling", "InputError", "Network", "Readings", "Rule"]
