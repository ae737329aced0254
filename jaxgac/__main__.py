import sys

from jaxgac.cli.main import main

sys.exit(main())
