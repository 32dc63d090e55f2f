import sys

from foveanet_ros.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
