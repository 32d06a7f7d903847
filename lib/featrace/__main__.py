"""``python -m featrace``."""

from featrace.cli import main

raise SystemExit(main())
