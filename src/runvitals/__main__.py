import sys

from runvitals.cli.main import main

sys.exit(main())
