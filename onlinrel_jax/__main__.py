"""`python -m onlinrel_jax` is the `onlinrel` command."""

from onlinrel_jax.cli.main import main

raise SystemExit(main())
