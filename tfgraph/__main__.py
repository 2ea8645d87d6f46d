import sys

from tfgraph.cli.main import main

sys.exit(main())
