import sys

from racksense.cli import main

sys.exit(main())
