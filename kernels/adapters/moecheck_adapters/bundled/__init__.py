"""One module for each adapter that moecheck ships. Modules whose names start with `_` are shared parts."""
