from tinynesy.sdk.board import Board
from tinynesy.sdk.build_folder import Build, open_build
from tinynesy.sdk.builder import build
from tinynesy.sdk.calibration import Calibration, calibrate
from tinynesy.sdk.device import Connection, Device
from tinynesy.sdk.errors import CheckError, InputError, LabError, NesyError, NesyWarning, ToolError
from tinynesy.sdk.logic.api import Program, induce
from tinynesy.sdk.manifest import BuildOptions
from tinynesy.sdk.network.quantizing.quantize import Quantized, quantize
from tinynesy.sdk.results import run
from tinynesy.sdk.stack import Stack, load_stack
from tinynesy.sdk.target import Target
