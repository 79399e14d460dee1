"""`python -m lrd`."""

import sys

from lrd.cli import main

sys.exit(main())
