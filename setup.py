import sys
from pathlib import Path

from setuptools import setup

sys.path.insert(0, str(Path(__file__).parent))  # build front ends leave the project's root off the path

from build_tools.commands import setup_arguments

setup(**setup_arguments())
