"""The calibrators: a registry, the base types, chains and row scopes, then one file a method."""
