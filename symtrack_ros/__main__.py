"""`python -m symtrack_ros` is the symtrack command."""

import sys

from symtrack_ros.cli.main import main

sys.exit(main())
