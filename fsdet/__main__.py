import sys

from fsdet.cli.main import main

sys.exit(main())
