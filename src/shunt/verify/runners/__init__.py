"""The test runners that Shunt detects and reads."""

from shunt.verify.runners.automake import Automake
from shunt.verify.runners.base import Runner
from shunt.verify.runners.bats import Bats
from shunt.verify.runners.cargo import CargoTest
from shunt.verify.runners.ctest import CTest
from shunt.verify.runners.django import Django
from shunt.verify.runners.dotnet import DotnetTest
from shunt.verify.runners.go import GoTest
from shunt.verify.runners.gradle import Gradle
from shunt.verify.runners.jest import Jest
from shunt.verify.runners.maven import Maven
from shunt.verify.runners.meson import Meson
from shunt.verify.runners.mix import MixTest
from shunt.verify.runners.mocha import Mocha
from shunt.verify.runners.node import NodeTest
from shunt.verify.runners.npm_test import NpmTest
from shunt.verify.runners.phpunit import PHPUnit
from shunt.verify.runners.pytest import Pytest
from shunt.verify.runners.ruby import Minitest, RSpec, RubyTestUnit
from shunt.verify.runners.targets import TARGETS
from shunt.verify.runners.unittest import Unittest
from shunt.verify.runners.vitest import Vitest

_JAVASCRIPT = (Jest(), Vitest(), Mocha(), NodeTest())
RUNNERS: tuple[Runner, ...] = (
    Pytest(),
    Django(),
    Unittest(),
    *_JAVASCRIPT,
    NpmTest(_JAVASCRIPT),
    GoTest(),
    CargoTest(),
    Maven(),
    Gradle(),
    DotnetTest(),
    RSpec(),
    Minitest(),
    RubyTestUnit(),
    PHPUnit(),
    CTest(),
    MixTest(),
    Bats(),
    *TARGETS,
    Automake(),
    Meson(),
)
