"""What every scenario builds on: the programs under test, and the wire protocol."""
