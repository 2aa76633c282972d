"""How decisions are going: drift, groups, and one version against another."""
