#!/usr/bin/env python
import sys

from fsdet.cli.train_net import main

if __name__ == "__main__":
    sys.exit(main())
