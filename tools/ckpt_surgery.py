#!/usr/bin/env python
import sys

from fsdet.cli.ckpt_surgery import main

if __name__ == "__main__":
    sys.exit(main())
