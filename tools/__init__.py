"""Development tools. `tools/dev` sets the machine up and runs them."""
