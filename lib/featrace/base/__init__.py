"""What every layer needs: checks of arguments, messages, safe writes, extras and parallel jobs."""
