import sys

from gpn_dgl.cli import main

if __name__ == "__main__":
    sys.exit(main())
